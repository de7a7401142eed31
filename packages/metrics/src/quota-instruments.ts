import { gauge, total } from './instrument-table.js';

const byTopic = { topic: 'the first 500, then `(other)`' };
const byClient = { user: 'as the broker names it', client_id: 'the first 500 pairs, then `(other)`' };

const bytes = { unit: 'By', description: 'Record bytes that the reader served' } as const;
const gets = { description: 'GETs that served reads caused' } as const;
const throttled = { unit: 's', description: 'Throttle time that the reader gave' } as const;

export const quotaInstruments = {
  readable: gauge({
    name: 'hedgerow.quotas.readable',
    description: "1 if the last try to read the broker's quotas worked, else 0. Absent when quotas are off",
  }),
  topicBytes: total({ name: 'hedgerow.topic.served.bytes', ...bytes, labels: byTopic }),
  topicGets: total({ name: 'hedgerow.topic.gets', ...gets, labels: byTopic }),
  topicThrottled: total({ name: 'hedgerow.topic.throttled', ...throttled, labels: byTopic }),
  clientBytes: total({ name: 'hedgerow.client.served.bytes', ...bytes, labels: byClient }),
  clientGets: total({ name: 'hedgerow.client.gets', ...gets, labels: byClient }),
  clientThrottled: total({ name: 'hedgerow.client.throttled', ...throttled, labels: byClient }),
};
