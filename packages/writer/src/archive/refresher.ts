import type { ArchiveSettings } from '@hedgerow/config';
import { type Archive, partitionKey } from '@hedgerow/control-plane';
import type { Cluster } from './cluster.js';
import type { ArchiveContext } from './context.js';
import { DeletedTopics } from './deleted-topics.js';
import { acceptance, editArchives, openArchives, openGapsOf, setWithheld } from './edits.js';
import type { Roster } from './roster.js';
import { byPartition, type Survey, surveyTopics, WITHHELD } from './selection.js';

/** Compares the cluster with the archive, records what follows from that, and updates the roster. */
export class Refresher {
  readonly #deletedTopics: DeletedTopics;
  #last: Readonly<{ survey: Survey; archives: readonly Archive[] }> | null = null;

  constructor(
    private readonly settings: Pick<ArchiveSettings, 'topics' | 'includesTopic' | 'deletedTopicGraceMs'>,
    private readonly cluster: Cluster,
    private readonly roster: Roster,
    private readonly context: ArchiveContext,
  ) {
    this.#deletedTopics = new DeletedTopics(settings.deletedTopicGraceMs, cluster, context);
  }

  async refresh(): Promise<void> {
    const { journal } = this.context;
    await journal.catchUp();
    const { position } = await journal.head();
    let archives = await journal.index.list();
    const survey = await surveyTopics(this.cluster, this.settings, archives);
    await this.#withhold(survey);
    await this.#refuse(survey, archives);
    if (this.context.gaps === 'skip') {
      const withGaps = archives.filter((archive) => openGapsOf(archive).length > 0);
      await editArchives(journal, withGaps, (archive) =>
        openGapsOf(archive).length > 0 ? acceptance(archive) : [],
      );
    }
    if ((await journal.head()).position !== position) archives = await journal.index.list();
    this.roster.update(survey, archives);
    this.#last = { survey, archives };
  }

  async removeDeletedTopics(): Promise<void> {
    if (this.#last) await this.#deletedTopics.check(this.#last.survey.view, this.#last.archives);
  }

  async #withhold({ withholding }: Survey): Promise<void> {
    const { journal, logger } = this.context;
    for (const { topicId, name: topic, withheld } of withholding) {
      await setWithheld(journal, topicId, withheld);
      if (withheld) logger.error({ topic, reason: WITHHELD }, 'This archive is kept, but no longer served');
      else logger.info({ topic }, 'The topic is no longer compacted, so its archive is served again');
    }
  }

  /** Readers hold consumers back on a selected topic until the index knows of it, so a refusal is recorded too. */
  async #refuse({ topics }: Survey, archives: readonly Archive[]): Promise<void> {
    const { journal, logger } = this.context;
    const known = new Map(this.roster.topics.map(({ name, verdict }) => [name, JSON.stringify(verdict)]));
    const refused = topics.filter(({ verdict }) => verdict.state !== 'following');
    for (const { name: topic, verdict } of refused) {
      if (
        !('reason' in verdict) ||
        verdict.state === 'withheld' ||
        known.get(topic) === JSON.stringify(verdict)
      )
        continue;
      logger[verdict.state === 'skipped' ? 'info' : 'warn'](
        { topic, reason: verdict.reason },
        'Not archiving this topic',
      );
    }
    const existing = byPartition(archives);
    const missing = refused
      .flatMap(({ partitions }) => partitions)
      .filter(({ id }) => !existing.has(partitionKey(id)));
    await openArchives(
      journal,
      missing.map(({ id }) => ({ ...id, startOffset: 0n })),
      true,
    );
  }
}
