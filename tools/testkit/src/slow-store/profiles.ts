export type LatencyProfile = Readonly<{
  /** Lognormal, drawn independently for each request. */
  firstByte: Readonly<{ medianMs: number; sigma: number }>;
  /** The pace of one request's body. Left out, there is no limit. */
  mibPerSecond?: number;
  /** The shares of requests that stall in each way, and the range of a stall's length. */
  stall?: Readonly<{ beforeFirstByte: number; midBody: number; uniformMs: readonly [number, number] }>;
  /** A period, timed from when the profile is set, that is `slowdown` times slower and has a share of 503s. */
  episode?: Readonly<{ startMs: number; durationMs: number; slowdown: number; slowDown503: number }>;
}>;

const standard = { firstByte: { medianMs: 27, sigma: 0.62 }, mibPerSecond: 80 } as const;

/**
 * Medians and sigmas are fitted to published figures for small reads, both second-hand: p50, p90 and p99
 * of about 27, 47 and 113 ms for S3 Standard, and 2.5, 3.8 and 9.3 ms for S3 Express. The stalls and the
 * brownout are assumptions, which a figure that rests on them must say.
 */
export const PROFILES = {
  instant: { firstByte: { medianMs: 0, sigma: 0 } },
  standard,
  stalls: { ...standard, stall: { beforeFirstByte: 0.01, midBody: 0.005, uniformMs: [300, 2000] } },
  express: {
    firstByte: { medianMs: 2.5, sigma: 0.57 },
    mibPerSecond: 300,
    stall: { beforeFirstByte: 0.01, midBody: 0.005, uniformMs: [50, 500] },
  },
  brownout: { ...standard, episode: { startMs: 10_000, durationMs: 20_000, slowdown: 5, slowDown503: 0.05 } },
} as const satisfies Record<string, LatencyProfile>;

export type ProfileName = keyof typeof PROFILES;

export type Timing = Readonly<{
  firstByteMs: number;
  bytesPerMs: number;
  /** `at` is the share of the body that is sent before the stall. */
  midBodyStall?: Readonly<{ at: number; ms: number }>;
  slowDown: boolean;
}>;

/** Numbers in [0, 1): a Weyl sequence through MurmurHash3's finalizer. */
export function seededRandom(seed: number): () => number {
  let state = seed;
  return () => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32;
  };
}

export function drawTiming(profile: LatencyProfile, random: () => number, elapsedMs: number): Timing {
  const { firstByte, mibPerSecond = Infinity, stall, episode } = profile;
  const inEpisode =
    episode && elapsedMs >= episode.startMs && elapsedMs < episode.startMs + episode.durationMs;
  const { slowdown, slowDown503 } = inEpisode ? episode : { slowdown: 1, slowDown503: 0 };
  const normal = Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  const [shortestMs, longestMs] = stall?.uniformMs ?? [0, 0];
  const stallMs = (): number => shortestMs + random() * (longestMs - shortestMs);
  const earlyStallMs = stall && random() < stall.beforeFirstByte ? stallMs() : 0;
  return {
    firstByteMs: firstByte.medianMs * Math.exp(firstByte.sigma * normal) * slowdown + earlyStallMs,
    bytesPerMs: (mibPerSecond * 2 ** 20) / 1000 / slowdown,
    midBodyStall: stall && random() < stall.midBody ? { at: random(), ms: stallMs() } : undefined,
    slowDown: random() < slowDown503,
  };
}
