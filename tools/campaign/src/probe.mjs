// Loaded into each Hedgerow process of a campaign. On SIGUSR2 it prints what is still held after a collection.
process.on('SIGUSR2', () => {
  globalThis.gc();
  const { heapUsed: heapBytes, arrayBuffers: bufferBytes } = process.memoryUsage();
  const timers = process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;
  process.stdout.write(`probe ${JSON.stringify({ heapBytes, bufferBytes, timers })}\n`);
});
