const ROWS_PER_STEP = 10_000;

/** How many objects or entries to take next, from the rows that the last `step` had. One can have thousands. */
export function nextStep(step: number, rows: number, most: number): number {
  return Math.max(1, Math.min(most, step * 4, Math.floor((step * ROWS_PER_STEP) / Math.max(rows, 1))));
}
