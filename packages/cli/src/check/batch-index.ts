import type { IndexSettings } from '@hedgerow/config';
import { IndexSetupError, inspectIndex, type StoredRange } from '@hedgerow/control-plane';
import { ZERO_UUID } from '@hedgerow/protocol';
import { ANY_CAUSE, type CheckContext, type Finding, failure, type Remedies } from './finding.js';
import { plural } from './format.js';

const SAMPLED_ROWS = 200;

function remediesFor(settings: IndexSettings): Remedies {
  if (settings.kind === 'sqlite')
    return [[ANY_CAUSE, 'Check reader.data.dir, and that this user may use it']];
  const prefix = settings.owner === 'inkless' ? 'inkless.control.plane.' : 'reader.index.';
  const keys = settings.replica ? `${prefix}[read.]` : prefix;
  return [
    [/password|role .* does not exist/i, `Correct ${keys}username and ${keys}password`],
    [/permission denied/, 'Grant the role SELECT on the index tables'],
    [/pg_hba/, 'Admit this machine and role in pg_hba.conf'],
    [/ECONNREFUSED|did not finish/, `Start PostgreSQL, or correct ${keys}connection.string`],
    [ANY_CAUSE, `Check ${keys}connection.string`],
  ];
}

function describe(settings: IndexSettings): string {
  if (settings.kind === 'sqlite') return `SQLite at ${settings.path}`;
  return `${settings.owner === 'inkless' ? "Inkless's" : "Hedgerow's"} tables in PostgreSQL`;
}

/** `ranges` are where the newest rows lie, for trying the store. */
export async function checkIndex(
  context: CheckContext,
): Promise<Readonly<{ finding: Finding; ranges: readonly StoredRange[] }>> {
  const subject = 'index';
  const settings = context.config.index;
  try {
    const index = await inspectIndex(settings, context);
    if (!index) {
      const detail = `${describe(settings)}: not there yet. The first serve, archive or dev creates an empty index`;
      return { finding: { subject, status: 'warning', detail }, ranges: [] };
    }
    try {
      const { topics, partitions } = await index.countLogs();
      await index.confirmLogs([{ topicId: ZERO_UUID, partition: 0 }]); // The only query that needs the primary.
      const detail = `${describe(settings)}: ${plural(topics, 'topic')}, ${plural(partitions, 'partition')}`;
      return { finding: { subject, status: 'ok', detail }, ranges: await index.newestRanges(SAMPLED_ROWS) };
    } finally {
      await index.close();
    }
  } catch (error) {
    const saysWhatToDo = error instanceof IndexSetupError && settings.kind === 'postgres';
    return { finding: failure(subject, error, saysWhatToDo ? [] : remediesFor(settings)), ranges: [] };
  }
}
