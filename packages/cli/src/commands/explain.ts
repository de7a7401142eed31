import { inspectIndex } from '@hedgerow/control-plane';
import { silentLogger, systemClock } from '@hedgerow/runtime';
import { formatJson, print } from '../check/format.js';
import { type CommonOptions, configSource } from '../config-source.js';
import { findTopic } from '../explain/find-topic.js';
import { explanationOf, type Question, renderExplanation } from '../explain/report.js';
import { NOT_INDEXED, trialFetch } from '../explain/trial-fetch.js';

type ExplainOptions = CommonOptions & Question & Readonly<{ json?: boolean }>;

export async function explain(file: string, options: ExplainOptions): Promise<void> {
  const { partition, offset } = options;
  const question = { topic: options.topic.trim(), partition, offset };
  const { config } = configSource('explain', file, options)();
  const context = { config, clock: systemClock, logger: silentLogger };
  const index = await inspectIndex(config.index, context);
  try {
    const { topicId, notes } = await findTopic(context, index, question);
    const trial =
      index && topicId ? await trialFetch(context, index, { topicId, partition, offset }) : NOT_INDEXED;
    const absence = index ? [] : ['The index does not exist yet. Run check to see where it was looked for.'];
    const explanation = explanationOf(question, { topicId, notes: [...notes, ...absence] }, trial);
    await print(options.json ? formatJson(explanation) : renderExplanation(explanation));
    if (trial.reason === 'index' || trial.reason === 'store' || trial.reason === 'corrupt')
      process.exitCode = 1;
  } finally {
    await index?.close();
  }
}
