import { type CurvePoint, figure } from '../stats.js';
import type { ScenarioResult } from './results.js';

const PANELS: Readonly<Record<string, string>> = {
  'hot-stalls': 'Cache misses',
  paced: 'Catch-up at a steady pace',
};

/** Told apart by dashes as well as by colour. */
const SERIES: Readonly<Record<string, Readonly<{ colour: string; dashes: string }>>> = {
  unhedged: { colour: '#d1590f', dashes: '2 5' },
  tuned: { colour: '#9160e0', dashes: '8 5' },
  default: { colour: '#17934d', dashes: 'none' },
};

// No background, and mid tones: an image cannot know whether the page around it is light or dark.
const INK = '#7a828c';
const WIDTH = 450;
const HEIGHT = 350;
const AREA = { left: 72, right: WIDTH - 84, top: 40, bottom: HEIGHT - 62 };
const LABEL_GAP = 16;

const nines = (percent: number): number => -Math.log10(1 - percent / 100);

function text(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${x.toFixed(1)}" y="${y.toFixed(1)}" ${attributes}>${content}</text>`;
}

function renderPanel(title: string, curves: readonly (readonly [string, readonly CurvePoint[]])[]): string {
  const points = curves.flatMap(([, curve]) => curve);
  const lowest = Math.floor(Math.log10(Math.min(...points.map(({ ms }) => ms))));
  const highest = Math.log10(Math.max(...points.map(({ ms }) => ms)) * 1.3);
  const farthest = Math.max(...points.map(({ percent }) => nines(percent))) + 0.05;
  const x = (percent: number): number =>
    AREA.left + ((AREA.right - AREA.left) * (nines(percent) - nines(50))) / (farthest - nines(50));
  const y = (ms: number): number =>
    AREA.bottom - ((AREA.bottom - AREA.top) * (Math.log10(ms) - lowest)) / (highest - lowest);
  const rule = (path: string): string => `<path d="${path}" stroke="${INK}" stroke-opacity=".3"/>`;

  const parts = [text(AREA.left, 22, title, 'font-size="15" font-weight="600"')];
  for (const ms of [0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000]) {
    if (Math.log10(ms) < lowest || Math.log10(ms) > highest) continue;
    parts.push(rule(`M${AREA.left} ${y(ms).toFixed(1)}H${AREA.right}`));
    parts.push(text(AREA.left - 6, y(ms) + 4, `${figure(ms)} ms`, 'text-anchor="end"'));
  }
  for (const percent of [50, 90, 99, 99.9].filter((each) => nines(each) <= farthest)) {
    parts.push(rule(`M${x(percent).toFixed(1)} ${AREA.top}V${AREA.bottom}`));
    parts.push(text(x(percent), AREA.bottom + 18, `p${percent}`, 'text-anchor="middle"'));
  }
  // Dashed lines go last, so that they show where they lie on a solid one.
  const dashed: string[] = [];
  let labelY = 0;
  const endMs = (curve: readonly CurvePoint[]): number => curve.at(-1)?.ms ?? 0;
  for (const [name, curve] of curves.toSorted(([, a], [, b]) => endMs(b) - endMs(a))) {
    const { colour = INK, dashes = 'none' } = SERIES[name] ?? {};
    const line = curve.map(({ percent, ms }) => `${x(percent).toFixed(1)},${y(ms).toFixed(1)}`).join(' ');
    labelY = Math.max(labelY + LABEL_GAP, y(endMs(curve)) + 4);
    (dashes === 'none' ? parts : dashed).push(
      `<polyline points="${line}" fill="none" stroke="${colour}" stroke-width="2.5" stroke-linecap="round" stroke-linejoin="round" stroke-dasharray="${dashes}"/>`,
      text(AREA.right + 6, labelY, name, `fill="${colour}" font-size="13" font-weight="600"`),
    );
  }
  return [...parts, ...dashed].join('\n');
}

/** Tail curves of fetch latency, or `null` when no result has any. */
export function renderPlot(results: readonly ScenarioResult[]): string | null {
  const panels = results.flatMap(({ name, curves }) => {
    const title = PANELS[name];
    const drawable = Object.entries(curves).filter(([, curve]) => curve.length > 1);
    return title && drawable.length > 0 ? [renderPanel(title, drawable)] : [];
  });
  if (panels.length === 0) return null;
  const width = WIDTH * panels.length;
  const caption =
    'Fetch latency on a simulated store where 1.5% of reads stall. Log scales; lower is better.';
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${HEIGHT}" viewBox="0 0 ${width} ${HEIGHT}" role="img" font-family="system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif" font-size="12" fill="${INK}">
<title>${caption}</title>
${panels.map((panel, index) => `<g transform="translate(${index * WIDTH})">\n${panel}\n</g>`).join('\n')}
${text(width / 2, HEIGHT - 14, caption, 'text-anchor="middle"')}
</svg>
`;
}
