import { type Command, ConfigError, formatProblem, type LoadedConfig, loadConfig } from '@hedgerow/config';

export type CommonOptions = Readonly<{ override?: readonly string[] }>;

/** Reads the settings anew at each call. */
export type ConfigSource = () => LoadedConfig;

export function configSource(
  command: Command,
  file: string | undefined,
  { override = [] }: CommonOptions,
): ConfigSource {
  return () => {
    try {
      return loadConfig({ command, file, overrides: override, env: process.env });
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      const { problems, warnings } = error;
      const lines = [
        ...problems.map(formatProblem),
        ...warnings.map((warning) => `warning: ${formatProblem(warning)}`),
      ];
      const count = problems.length === 1 ? 'a mistake' : `${problems.length} mistakes`;
      throw new Error(`the settings have ${count}\n${lines.map((line) => `  ${line}`).join('\n')}`);
    }
  };
}
