import { existsSync, readdirSync, rmSync } from 'node:fs';
import { join, relative } from 'node:path';
import { reasonOf } from '@hedgerow/runtime';
import { brokerPortOf } from './client/connection.js';
import { busiestFunctions } from './cpu-profile.js';
import type { RunOptions } from './options.js';
import { Processes } from './processes.js';
import { type ScenarioResult, thisMachine } from './report/results.js';
import { summarize } from './report/summary.js';
import { Rig } from './rig.js';
import { failed } from './rows.js';
import type { Scenario } from './scenario.js';
import { Services } from './services.js';
import { nowMs } from './time.js';

/** A scenario may take this many times its usual length, and the time to make what it shares with others. */
const PATIENCE = 3;
const SET_UP_SECONDS = 90;

function showProgress(line: string): void {
  process.stderr.write(process.stderr.isTTY ? `\r\x1b[K${line}` : line && `${line}\n`);
}

/** Rejects if the work takes too long, or if something that it started throws with nobody to catch it. */
async function guarded(work: Promise<void>, limitSeconds: number): Promise<void> {
  let giveUp = (_: unknown): void => {};
  const interrupted = new Promise<never>((_, reject) => {
    giveUp = reject;
  });
  const timer = setTimeout(
    () => giveUp(new Error(`It timed out after ${limitSeconds} s`)),
    limitSeconds * 1000,
  );
  process.on('uncaughtException', giveUp);
  try {
    await Promise.race([work, interrupted]);
  } finally {
    clearTimeout(timer);
    process.off('uncaughtException', giveUp);
  }
}

/** Runs scenarios one after another, on services that it starts when they are first needed. */
export class Runner {
  #services: Services | undefined;

  constructor(
    private readonly options: RunOptions,
    private readonly directory: string,
  ) {
    // What a failed scenario leaves behind may throw later, and must not end the run.
    process.on('uncaughtException', (error) => console.error(error));
  }

  /** A failure becomes a row of the result. */
  async run(scenario: Scenario, place: string): Promise<ScenarioResult> {
    const { options } = this;
    const { name, title, method, tls = false } = scenario;
    const services = await this.#workingServices();
    const startedAt = nowMs();
    const seconds = (): number => Math.round((nowMs() - startedAt) / 1000);
    const progress = (step: string): void => showProgress(`[${place}] ${name}, ${seconds()} s: ${step}`);
    const profiles = join(this.directory, 'profiles', name);
    if (options.profile) rmSync(profiles, { recursive: true, force: true });
    const processes = new Processes(options, profiles);
    const rig = await Rig.open({ options, services, processes, tls, progress });
    const fail = (error: unknown): void => {
      console.error(error, `\n${processes.logTails()}`);
      rig.report(failed(reasonOf(error).slice(0, 200)));
    };
    const limitSeconds =
      PATIENCE * scenario.seconds * Math.max(1, (options.rounds ?? 0) / 2) + SET_UP_SECONDS;
    await guarded(scenario.run(rig), limitSeconds).catch(fail);
    await rig.close().catch(fail);
    showProgress('');
    if (options.profile && existsSync(profiles)) {
      for (const command of readdirSync(profiles)) {
        const directory = join(profiles, command);
        console.log(`CPU profiles in ${relative('', directory)}:\n${busiestFunctions(directory)}`);
      }
    }
    return {
      name,
      title,
      method,
      options,
      machine: thisMachine(),
      ranAt: new Date().toISOString(),
      seconds: seconds(),
      rows: [...rig.rows],
      peaksMib: processes.peaksMib,
      summaries: Array.from(rig.turns, ([label, turns]) => summarize(label, turns)),
    };
  }

  /** Starts them again if an earlier scenario has brought the broker down. */
  async #workingServices(): Promise<Services> {
    const services = this.#services;
    if (services && (await brokerPortOf(services.broker()).then(Boolean, () => false))) return services;
    await services?.stop();
    showProgress('starting Kafka and PostgreSQL');
    this.#services = await Services.start();
    return this.#services;
  }
}
