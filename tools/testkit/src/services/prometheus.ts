import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child, type Outcome } from './child.js';
import { findOrUnpack } from './debian.js';
import { installConda } from './install.js';
import { launch, type Service } from './launcher.js';
import { tempDir } from './paths.js';
import { answersOk, freePort, LOOPBACK } from './ports.js';
import type { Labels } from './prometheus-text.js';

export type PrometheusOptions = Readonly<{
  /** For each job's name, the addresses or URLs to scrape. */
  jobs: Readonly<Record<string, readonly string[]>>;
  /** Absolute paths. */
  ruleFiles?: readonly string[];
  intervalMs?: number;
}>;

export type Series = Readonly<{ labels: Labels; value: number }>;

export interface Prometheus extends Service {
  readonly url: string;
  /** An instant query that yields a vector. Rejects when Prometheus refuses the expression. */
  query(expression: string): Promise<Series[]>;
}

type QueryReply = { error?: string; data: { result: { metric: Labels; value: [number, string] }[] } };

export const installPrometheus = (): Promise<string> => installConda('prometheus', '>=2.34');

/** conda-forge's Prometheus comes without it. */
export const installPromtool = (): Promise<string> => findOrUnpack('promtool', ['prometheus']);

export async function promtool(args: readonly string[], input?: string): Promise<Outcome> {
  return new Child({ program: join(await installPromtool(), 'promtool'), args, input }).wait(50_000);
}

/** Always a local process, since its targets listen on loopback. */
export async function startPrometheus({
  jobs,
  ruleFiles = [],
  intervalMs = 500,
}: PrometheusOptions): Promise<Prometheus> {
  const port = await freePort();
  const url = `http://${LOOPBACK}:${port}`;
  const cwd = tempDir('prometheus');
  const configuration = {
    global: { scrape_interval: `${intervalMs}ms`, evaluation_interval: `${intervalMs}ms` },
    rule_files: ruleFiles,
    scrape_configs: Object.entries(jobs).map(([name, targets]) => ({
      job_name: name,
      static_configs: [{ targets: targets.map((target) => target.replace('http://', '')) }],
    })),
  };
  writeFileSync(join(cwd, 'prometheus.yml'), JSON.stringify(configuration));
  const service = await launch({
    port,
    local: async () => ({
      program: join(await installPrometheus(), 'prometheus'),
      args: [`--web.listen-address=${LOOPBACK}:${port}`],
      cwd,
    }),
    isReady: () => answersOk(`${url}/-/ready`),
  });
  return Object.assign(service, {
    url,
    async query(expression: string): Promise<Series[]> {
      const response = await fetch(`${url}/api/v1/query?${new URLSearchParams({ query: expression })}`);
      const reply = (await response.json()) as QueryReply;
      if (reply.error) throw new Error(`${expression}: ${reply.error}`);
      return reply.data.result.map(({ metric, value }) => ({
        labels: metric,
        value: Number(value[1].replace('Inf', 'Infinity')),
      }));
    },
  });
}
