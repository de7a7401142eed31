/** What a command takes from the settings. Mistakes in the rest do not stop it, and its secrets may be absent. */
export type Needs = Readonly<{
  /** `own` refuses Inkless's index. So does `none`, since a file that names it has no archive either. */
  index: 'any' | 'own' | 'none';
  /** `builtIn` fronts a broker inside this process, which has no logins; `loopback` also stays on this host. */
  listener: 'none' | 'relay' | 'builtIn' | 'loopback';
  /** The reader's way to the broker. `optional` takes it if the file names one. */
  broker: 'required' | 'optional' | 'none';
  /** The archiver's way to the broker, with its login. `optional` takes it if the file is complete enough. */
  archiver: 'required' | 'optional' | 'none';
  redis: boolean;
}>;

export const NEEDS = {
  dev: { index: 'own', listener: 'builtIn', broker: 'none', archiver: 'none', redis: true },
  serve: { index: 'any', listener: 'relay', broker: 'required', archiver: 'none', redis: true },
  check: { index: 'any', listener: 'relay', broker: 'optional', archiver: 'optional', redis: true },
  explain: { index: 'any', listener: 'none', broker: 'optional', archiver: 'none', redis: true },
  archive: { index: 'own', listener: 'none', broker: 'none', archiver: 'required', redis: false },
  status: { index: 'own', listener: 'none', broker: 'none', archiver: 'optional', redis: false },
  'accept-gap': { index: 'own', listener: 'none', broker: 'none', archiver: 'optional', redis: false },
  trim: { index: 'own', listener: 'none', broker: 'none', archiver: 'none', redis: false },
  verify: { index: 'own', listener: 'none', broker: 'none', archiver: 'none', redis: false },
  reindex: { index: 'own', listener: 'none', broker: 'none', archiver: 'none', redis: false },
  replay: { index: 'none', listener: 'loopback', broker: 'none', archiver: 'none', redis: false },
} as const satisfies Record<string, Needs>;

export type Command = keyof typeof NEEDS;
