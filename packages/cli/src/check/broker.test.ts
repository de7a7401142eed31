import { checkMskIam } from './broker.js';

it.each([
  ['b-1.orders.abc123.c2.kafka.eu-west-1.amazonaws.com', 9098, 1],
  ['boot-abc123.c1.kafka-serverless.us-east-1.amazonaws.com', 9098, 1],
  ['b-1-public.orders.abc123.c2.kafka.eu-west-1.amazonaws.com', 9198, 1],
  ['b-1.orders.abc123.c2.kafka.eu-west-1.amazonaws.com', 9096, 0],
  ['kafka.example.com', 9098, 0],
])("tells Amazon MSK's IAM listener by its address: %s:%d", (host, port, warnings) => {
  expect(checkMskIam([{ host, port }])).toHaveLength(warnings);
});
