import { DeadlineError, reasonOf } from '@hedgerow/runtime';

/** The server answers, but in another role than the one that is needed, as during a failover. */
export class WrongRoleError extends Error {}

/** SQLSTATE classes: connection failure, lack of resources, and shutdown, start-up or timeout. */
const PASSING_STATES = /^(08|53|57)...$/;
/** PgBouncer gives these the SQLSTATE of a connection failure. */
const REFUSED_BY_POOLER = /authentication failed|no such (database|user)|unsupported startup|not allowed/i;

/** True if PostgreSQL is down, out of reach or overloaded; false if it refuses what the settings say. */
export function isOutage(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.every(isOutage);
  if (error instanceof DeadlineError || error instanceof WrongRoleError) return true;
  const { code = '', syscall } = error as NodeJS.ErrnoException;
  const reason = reasonOf(error);
  if (PASSING_STATES.test(code)) return !REFUSED_BY_POOLER.test(reason);
  return syscall !== undefined || code === 'ECONNRESET' || reason.startsWith('Connection terminated');
}
