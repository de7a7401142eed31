import { addressingFor } from './index.js';

const listener = {
  bind: { host: '0.0.0.0', port: 9192 },
  advertised: { host: 'kafka.example.com', port: 19192 },
  brokerPorts: new Map(),
  brokerHost: null,
};

it('shifts every port behind NAT as it shifts the bootstrap port, those that the file names too', async () => {
  const bound = [];
  const listen = async (port) => bound.push(port) && port;
  const addressing = addressingFor({ ...listener, brokerPorts: new Map([[1001, 9300]]) }, listen);
  const told = await Promise.all([2, 1001].map(addressing.open));
  expect(told.map(({ port }) => port)).toEqual([19195, 19300]);
  expect(bound).toEqual([9195, 9300]);
  expect(addressing.entranceOf({ port: 9300, serverName: null })).toBe(addressing.entranceFor(1001));
});

describe('by host name', () => {
  const addressing = addressingFor({ ...listener, brokerHost: 'b{id}.kafka.example.com' }, () => {
    throw new Error('No port should open');
  });

  it('gives any node id the bootstrap port', async () => {
    expect(await addressing.open(2147483647)).toEqual({ host: 'b2147483647.kafka.example.com', port: 19192 });
  });

  it.each([
    [null, 'bootstrap'],
    ['Kafka.Example.com', 'bootstrap'],
    ['b0.kafka.example.com', 0],
    ['B1001.kafka.example.com.', 1001],
    ['b01.kafka.example.com', 'unknown'],
    ['b-1.kafka.example.com', 'unknown'],
    ['b.kafka.example.com', 'unknown'],
    ['b1.kafka.example.org', 'unknown'],
  ])('takes the name %s for %s', (serverName, entrance) => {
    expect(addressing.entranceOf({ port: 9192, serverName })).toBe(entrance);
  });
});
