import { createInterface } from 'node:readline';
import { Child, type Command } from '../services/child.js';
import { type Consumption, type Position, securityProtocol, unsecuredToken } from './options.js';

/** For a program to start, and to leave its group, on top of its own time limit. */
export const GRACE_MS = 15_000;

type Base64 = string | null;
type RecordLine = Position & { key: Base64; value: Base64; headers: [string, Base64][] };

/** Runs one of our programs, which prints JSON lines, and gives the errors among them. */
export async function runProgram<Line>(
  command: Command,
  timeoutMs: number,
  onLine: (line: Line) => void,
): Promise<string[]> {
  const errors: string[] = [];
  const child = new Child(command);
  onLines(child, (text) => {
    const line = JSON.parse(text);
    if (line.error) errors.push(line.error);
    else onLine(line);
  });
  const { code, signal, stderr } = await child.wait(timeoutMs + GRACE_MS);
  if (code !== 0) errors.push(`${command.program} ended with ${signal ?? code}: ${stderr.slice(-2000)}`);
  return errors;
}

export function onLines({ process: { stdout } }: Child, listener: (line: string) => void): void {
  if (stdout) createInterface({ input: stdout }).on('line', listener);
}

export function consumeWithProgram(command: Command, options: Consumption): Promise<string[]> {
  const sasl = options.sasl && { ...options.sasl, token: unsecuredToken(options.sasl.username) };
  const input = JSON.stringify({ ...options, sasl, securityProtocol: securityProtocol(options) });
  const decode = (text: Base64): Buffer | null => (text === null ? null : Buffer.from(text, 'base64'));
  return runProgram<RecordLine>(
    { ...command, input },
    options.timeoutMs,
    ({ key, value, headers, ...position }) =>
      options.onRecord({
        ...position,
        key: decode(key),
        value: decode(value),
        headers: headers.map(([name, text]) => [name, decode(text)]),
      }),
  );
}
