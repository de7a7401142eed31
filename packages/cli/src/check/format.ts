export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

const TIME_UNITS_MS = { d: 86_400_000, h: 3_600_000, min: 60_000, s: 1000 };

export function formatDuration(ms: number): string {
  const [unit, unitMs] = Object.entries(TIME_UNITS_MS).find(([, size]) => ms >= size) ?? ['ms', 1];
  return `${Math.floor(ms / unitMs)} ${unit}`;
}

/** Indented, with columns aligned. */
export function formatTable(rows: readonly (readonly string[])[]): string {
  const widths: number[] = [];
  for (const row of rows) {
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  }
  return rows
    .map((row) => `  ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ')}`.trimEnd())
    .join('\n');
}

/** Offsets go out as strings, since JSON numbers lose their last digits. */
export function formatJson(report: object): string {
  return `${JSON.stringify(report, (_, value) => (typeof value === 'bigint' ? String(value) : value), 2)}\n`;
}

/** Resolves once written, so that the exit can't cut it short, and also if the reader of a pipe has gone. */
export function print(text: string): Promise<void> {
  return new Promise((resolve) => process.stdout.on('error', () => {}).write(text, () => resolve()));
}
