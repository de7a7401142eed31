import { type Archive, partitionKey } from '@hedgerow/control-plane';
import { reasonOf, withDeadline } from '@hedgerow/runtime';
import { archiverAccess, Cluster, measureLag, Roster, surveyTopics } from '@hedgerow/writer';
import type { CommandContext } from './open-archive.js';

const WAIT_MS = 15_000;

/** `topicIds` are all that the broker shows. `failure` tells why some or all of it is unknown. */
export type BrokerSurvey = Readonly<{
  roster: Roster;
  topicIds: ReadonlySet<string> | null;
  failure: string | null;
}>;

/** Asks the broker about the selected and the archived topics. A command that can't reach it goes on without. */
export async function surveyBroker(
  { config, clock }: CommandContext,
  archives: readonly Archive[],
): Promise<BrokerSurvey> {
  const { broker, topics, includesTopic } = config.archive;
  const roster = new Roster(clock);
  if (!broker)
    return { roster, topicIds: null, failure: 'The file names no broker that the archiver can use' };
  const names = new Set(archives.map(({ topicName }) => topicName));
  const cluster = new Cluster(archiverAccess(broker, clock));
  let topicIds: Set<string> | null = null;
  const ask = async (): Promise<null> => {
    const selection = { topics, includesTopic: (name: string) => names.has(name) || includesTopic(name) };
    const survey = await surveyTopics(cluster, selection, archives);
    roster.update(survey, archives);
    topicIds = new Set(survey.view.topics.map(({ topicId }) => topicId));
    await measureLag(cluster, roster, clock);
    return null;
  };
  const failure = await withDeadline(clock, WAIT_MS, 'Asking the broker', ask).catch(reasonOf);
  cluster.close();
  return { roster, topicIds, failure };
}

/** Where the broker's log of an archive starts, or 0 if the broker has not said. */
export function brokerStarts({ roster }: BrokerSurvey): (archive: Archive) => bigint {
  const cursors = roster.cursors('following', 'withheld', 'refused');
  const starts = new Map(cursors.map(({ id, brokerStart }) => [partitionKey(id), brokerStart]));
  return (archive) => starts.get(partitionKey(archive)) ?? 0n;
}
