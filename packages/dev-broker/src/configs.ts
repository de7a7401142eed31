import type { Topic } from '@hedgerow/control-plane';
import {
  AlterConfigs,
  DescribeConfigs,
  ErrorCode,
  IncrementalAlterConfigs,
  type RequestOf,
  type ResponseInputOf,
  TOPIC_RESOURCE,
} from '@hedgerow/protocol';
import type { Logger } from '@hedgerow/runtime';
import type { BrokerContext, WritingContext } from './context.js';
import { mapInTurn, type Refusal, type Route, refuse, route } from './routes.js';

// Topic settings are remembered and reported, because tools such as Kafka Connect check them. They are not acted on.

type Settings = Topic['settings'];
type ConfigEntry = ResponseInputOf<typeof DescribeConfigs>['results'][number]['configs'][number];
type Change = RequestOf<typeof IncrementalAlterConfigs>['resources'][number]['configs'][number];
type Resource = Readonly<{ resourceType: number; resourceName: string }>;
type TopicState = Pick<Topic, 'logAppendTime' | 'settings'>;

export const TIMESTAMP_TYPE = 'message.timestamp.type';
const BROKER_RESOURCE = 4;
const Source = { topic: 1, staticBroker: 4, default: 5 } as const;
/** KIP-339. */
const Operation = { set: 0, delete: 1, append: 2, subtract: 3 } as const;
const MAX_SETTINGS_LENGTH = 16 * 1024;

function entryOf(name: string, value: unknown, configSource: number): ConfigEntry {
  const readOnly = configSource === Source.staticBroker;
  const isDefault = configSource === Source.default;
  return { name, value: String(value), readOnly, isDefault, configSource, isSensitive: false };
}

function defaultsOf({ settings }: BrokerContext, { logAppendTime }: TopicState): Settings {
  return {
    'cleanup.policy': 'delete',
    'compression.type': 'producer',
    'max.message.bytes': String(settings.maxBatchBytes),
    [TIMESTAMP_TYPE]: logAppendTime ? 'LogAppendTime' : 'CreateTime',
    'min.insync.replicas': '1',
    'retention.bytes': '-1',
    'retention.ms': '-1',
  };
}

export function topicConfigs(context: BrokerContext, topic: TopicState): ConfigEntry[] {
  return Object.entries({ ...defaultsOf(context, topic), ...topic.settings }).map(([name, value]) =>
    entryOf(name, value, Object.hasOwn(topic.settings, name) ? Source.topic : Source.default),
  );
}

function brokerConfigs({ settings }: BrokerContext): ConfigEntry[] {
  return Object.entries({
    'auto.create.topics.enable': settings.autoCreateTopics,
    'num.partitions': settings.partitions,
    'message.max.bytes': settings.maxBatchBytes,
    'log.message.timestamp.type': settings.timestampType,
  }).map(([name, value]) => entryOf(name, value, Source.staticBroker));
}

export function settingsOf(configs: readonly Readonly<{ name: string; value: string | null }>[]): Settings {
  return Object.fromEntries(
    configs.flatMap(({ name, value }) => (value === null ? [] : [[name, value.trim()]])),
  );
}

export function checkSettings(settings: Settings): Refusal | undefined {
  if (!['CreateTime', 'LogAppendTime', undefined].includes(settings[TIMESTAMP_TYPE]))
    return refuse(ErrorCode.INVALID_CONFIG, `${TIMESTAMP_TYPE} must be CreateTime or LogAppendTime.`);
  if (Object.entries(settings).join().length > MAX_SETTINGS_LENGTH)
    return refuse(ErrorCode.INVALID_CONFIG, `A topic's settings may take ${MAX_SETTINGS_LENGTH} characters.`);
  return undefined;
}

export function warnOfIdleSettings(logger: Logger, topic: string, settings: readonly string[]): void {
  if (settings.length > 0)
    logger.warn({ topic, settings }, 'The dev broker reports these topic settings, but does not act on them');
}

function applyChanges(context: BrokerContext, topic: Topic, changes: readonly Change[]): Settings {
  const settings = new Map(Object.entries(topic.settings));
  const defaults = new Map(Object.entries(defaultsOf(context, topic)));
  const itemsOf = (list: string | null = null): string[] => list?.match(/[^\s,]+/g) ?? [];
  for (const { name, configOperation, value } of changes) {
    const [held, given] = [itemsOf(settings.get(name) ?? defaults.get(name)), itemsOf(value)];
    if (configOperation === Operation.delete || value === null) settings.delete(name);
    else if (configOperation === Operation.append)
      settings.set(name, [...new Set([...held, ...given])].join());
    else if (configOperation === Operation.subtract) {
      const dropped = new Set(given);
      settings.set(name, held.filter((item) => !dropped.has(item)).join());
    } else settings.set(name, value.trim());
  }
  return Object.fromEntries(settings);
}

export function describeConfigsRoute(context: BrokerContext): Route {
  return route(DescribeConfigs, async ({ resources }) => {
    const known = await context.catalog.load();
    const results = resources.map(({ resourceType, resourceName, configurationKeys }) => {
      const resource = { resourceType, resourceName };
      const select = (entries: ConfigEntry[]): ConfigEntry[] =>
        configurationKeys?.length ? entries.filter(({ name }) => configurationKeys.includes(name)) : entries;
      if (resourceType === BROKER_RESOURCE) return { ...resource, configs: select(brokerConfigs(context)) };
      if (resourceType !== TOPIC_RESOURCE)
        return { ...resource, configs: [], errorCode: ErrorCode.INVALID_REQUEST };
      const topic = known.find({ name: resourceName });
      if (!topic) return { ...resource, configs: [], errorCode: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION };
      return { ...resource, configs: select(topicConfigs(context, topic)) };
    });
    return { results };
  });
}

export function alterConfigsRoutes(context: WritingContext): Route[] {
  const { catalog, index, logger } = context;
  const alterTopic = async (
    { resourceType, resourceName: name }: Resource,
    validateOnly: boolean,
    next: (topic: Topic) => Settings,
  ): Promise<Refusal | undefined> => {
    if (resourceType !== TOPIC_RESOURCE)
      return refuse(ErrorCode.INVALID_REQUEST, "The dev broker changes only topics' settings.");
    const topic = (await catalog.load()).find({ name });
    if (!topic) return refuse(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, 'The topic does not exist.');
    const settings = next(topic);
    const refusal = checkSettings(settings);
    if (refusal || validateOnly) return refusal;
    await index.setTopicSettings(topic.topicId, settings);
    warnOfIdleSettings(
      logger,
      name,
      Object.keys(settings).filter((key) => settings[key] !== topic.settings[key]),
    );
    return undefined;
  };
  // One change at a time: each reads the settings that the one before it wrote.
  let lastChange: Promise<unknown> = Promise.resolve();
  const alter = <R extends Resource>(
    { resources, validateOnly }: Readonly<{ resources: readonly R[]; validateOnly: boolean }>,
    next: (resource: R, topic: Topic) => Settings,
  ): Promise<ResponseInputOf<typeof AlterConfigs>> => {
    const altered = lastChange.then(async () => ({
      responses: await mapInTurn(resources, async (resource) => ({
        resourceType: resource.resourceType,
        resourceName: resource.resourceName,
        ...(await alterTopic(resource, validateOnly, (topic) => next(resource, topic))),
      })),
    }));
    lastChange = altered.catch(() => {});
    return altered;
  };
  return [
    route(AlterConfigs, (request) => alter(request, ({ configs }) => settingsOf(configs))),
    route(IncrementalAlterConfigs, (request) =>
      alter(request, ({ configs }, topic) => applyChanges(context, topic, configs)),
    ),
  ];
}
