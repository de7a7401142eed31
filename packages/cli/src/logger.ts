import type { Config } from '@hedgerow/config';
import pino from 'pino';

/** JSON lines on standard error. Standard output is for people. */
export function createLogger({ logLevel, maskObjectKeyPrefix }: Config): pino.Logger {
  const objectKey = (key: string): string => (maskObjectKeyPrefix ? key.replace(/^.*\//, '<prefix>/') : key);
  return pino(
    {
      level: logLevel,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      serializers: { objectKey },
    },
    // A full disk under the log must not stop the reads.
    pino.destination({ fd: 2, sync: true, maxLength: 1024 * 1024 }).on('error', () => {}),
  );
}
