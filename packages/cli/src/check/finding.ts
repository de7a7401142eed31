import type { Config } from '@hedgerow/config';
import { type Clock, type Logger, reasonOf } from '@hedgerow/runtime';

export type Subject =
  | 'settings'
  | 'broker'
  | 'quotas'
  | 'limits'
  | 'archiver'
  | 'archive'
  | 'index'
  | 'store'
  | 'redis'
  | 'ports'
  | 'advertised'
  | 'probe';

export type Finding = Readonly<{
  subject: Subject;
  status: 'ok' | 'warning' | 'failed' | 'skipped';
  /** What was found. For a failure, its cause. */
  detail: string;
  remedy?: string;
}>;

export type CheckContext = Readonly<{ config: Config; clock: Clock; logger: Logger }>;

/** The first remedy whose pattern matches the cause is the one given. */
export type Remedies = readonly (readonly [cause: RegExp, remedy: string])[];

export const ANY_CAUSE = /./;

export function failure(subject: Subject, error: unknown, remedies: Remedies): Finding {
  const detail = reasonOf(error);
  return { subject, status: 'failed', detail, remedy: remedies.find(([cause]) => cause.test(detail))?.[1] };
}
