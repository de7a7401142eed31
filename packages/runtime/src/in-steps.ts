/** Cuts slices into steps of `stepBytes()` each, without copying. The size is asked for as each step is taken. */
export function* inSteps(
  slices: readonly Uint8Array[],
  stepBytes: () => number,
): Generator<Uint8Array[], undefined> {
  let step: Uint8Array[] = [];
  let room = stepBytes();
  for (let slice of slices) {
    while (slice.length > room) {
      yield [...step, slice.subarray(0, room)];
      slice = slice.subarray(room);
      step = [];
      room = stepBytes();
    }
    step.push(slice);
    room -= slice.length;
  }
  if (step.length > 0) yield step;
}
