import { FrameReader, withLengthPrefix, writeSlices } from '../net/frames.js';

/** Borrows a socket from its idle connection for one of the headerless tokens that follow SaslHandshake version 0. */
export async function exchangeBareToken(socket, token) {
  const owners = socket.listeners('data');
  const frames = new FrameReader(socket.removeAllListeners('data'));
  try {
    await writeSlices(socket, withLengthPrefix(token));
    const size = await frames.nextSize();
    if (size === null) throw new Error('The broker closed the connection');
    return await frames.read(size);
  } finally {
    socket.removeAllListeners('data');
    for (const owner of owners) socket.on('data', owner);
  }
}
