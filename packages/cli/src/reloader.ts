import { type Config, formatProblem, keysNeedingRestart, type LoadedConfig } from '@hedgerow/config';
import { type Logger, reasonOf } from '@hedgerow/runtime';

/** Makes a part follow the settings. It must also take the earlier ones back. */
export type ReloadStep = (config: Config) => unknown;

/** Applies changed settings to every part or to none, one reload at a time. */
export class Reloader {
  readonly #steps: ReloadStep[] = [];
  #inForce: Config;
  #previous: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly source: () => LoadedConfig,
    private readonly atStart: LoadedConfig,
    private readonly logger: Logger,
  ) {
    this.#inForce = atStart.config;
  }

  add(step: ReloadStep): void {
    this.#steps.push(step);
  }

  /** Whether the settings were applied. It never rejects. */
  reload(): Promise<boolean> {
    const outcome = this.#previous.then(() => this.#reload());
    this.#previous = outcome;
    return outcome;
  }

  async #reload(): Promise<boolean> {
    const begun: ReloadStep[] = [];
    try {
      const { config, effective, warnings } = this.source();
      for (const step of this.#steps) {
        begun.push(step);
        await step(config);
      }
      this.#inForce = config;
      for (const warning of warnings) this.logger.warn({}, formatProblem(warning));
      const keys = keysNeedingRestart(this.atStart.effective, effective);
      if (keys.length > 0) this.logger.warn({ keys }, 'These changes take effect only after a restart');
      this.logger.info({}, 'Reloaded the settings');
      return true;
    } catch (error) {
      const outcome = (await this.#undo(begun)) ? 'nothing has changed' : 'some may have changed, so restart';
      this.logger.error({ reason: reasonOf(error) }, `Did not reload the settings; ${outcome}`);
      return false;
    }
  }

  /** In the same order, since later parts size themselves by earlier ones. */
  async #undo(steps: readonly ReloadStep[]): Promise<boolean> {
    let undone = true;
    for (const step of steps) {
      try {
        await step(this.#inForce);
      } catch {
        undone = false;
      }
    }
    return undone;
  }
}
