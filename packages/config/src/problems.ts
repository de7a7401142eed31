/** Where a value was written. */
export type Origin =
  | Readonly<{ kind: 'file'; file: string; line: number }>
  | Readonly<{ kind: 'override' }>
  | Readonly<{ kind: 'environment'; name: string }>;

/** A mistake or a warning. `origin` is absent when the trouble is that a key is missing. */
export type Problem = Readonly<{ key?: string; origin?: Origin; message: string }>;

export function formatOrigin(origin: Origin): string {
  if (origin.kind === 'file') return `${origin.file}:${origin.line}`;
  return origin.kind === 'override' ? '--override' : `$${origin.name}`;
}

/** One line, as a compiler would print it: `server.properties:12: reader.listeners: ...`. */
export function formatProblem({ key, origin, message }: Problem): string {
  return [origin && formatOrigin(origin), key, message].filter(Boolean).join(': ');
}

/** Its message lists every problem, one a line, and holds no secret. */
export class ConfigError extends Error {
  override readonly name = 'ConfigError';

  constructor(
    readonly problems: readonly Problem[],
    /** A misspelt key is only a warning, yet often the cause of a problem. */
    readonly warnings: readonly Problem[] = [],
  ) {
    super(problems.map(formatProblem).join('\n'));
  }
}

/** Thrown by code that knows what is wrong with a value, for a caller that knows its key and line. */
export class InvalidValue extends Error {}
