import {
  type DescribeCluster,
  type DescribeConfigs,
  ErrorCode,
  type FindCoordinator,
  type ResponseOf,
} from '@hedgerow/protocol';
import type { BrokerDirectory, BrokerNode } from './broker-directory.js';

// A client that learns a broker's own address goes round the reader, so no response may show one.

const ADDRESS_CONFIGS = new Set([
  'listeners',
  'advertised.listeners',
  'controller.quorum.voters',
  'controller.quorum.bootstrap.servers',
]);

/** The nodes under our addresses, without any that have no port here. */
export async function readdress<Node extends BrokerNode>(
  nodes: readonly Node[],
  directory: BrokerDirectory,
  scope: 'all' | 'some' = 'some',
): Promise<Node[]> {
  await directory.learn(nodes, scope);
  return nodes.flatMap((node) => {
    const address = directory.advertised(node.nodeId);
    return address ? [{ ...node, ...address }] : [];
  });
}

export async function hideInEndpoints<Response extends Readonly<{ nodeEndpoints: readonly BrokerNode[] }>>(
  response: Response,
  directory: BrokerDirectory,
): Promise<Response> {
  return { ...response, nodeEndpoints: await readdress(response.nodeEndpoints, directory) };
}

export async function hideInCoordinators(
  response: ResponseOf<typeof FindCoordinator>,
  directory: BrokerDirectory,
): Promise<ResponseOf<typeof FindCoordinator>> {
  const nodes = new Map([response, ...response.coordinators].map((node) => [node.host && node.nodeId, node]));
  await directory.learn([...nodes.values()], 'some');
  const hide = <Node extends BrokerNode & Readonly<{ errorCode: number }>>(node: Node): Node => {
    if (!node.host) return node;
    const errorCode = node.errorCode || ErrorCode.COORDINATOR_NOT_AVAILABLE;
    return {
      ...node,
      ...(directory.advertised(node.nodeId) ?? { errorCode, nodeId: -1, host: '', port: -1 }),
    };
  };
  return { ...hide(response), coordinators: response.coordinators.map(hide) };
}

export async function hideInCluster(
  response: ResponseOf<typeof DescribeCluster>,
  directory: BrokerDirectory,
): Promise<ResponseOf<typeof DescribeCluster>> {
  const describesBrokers = response.endpointType === 1;
  const nodes = describesBrokers
    ? response.brokers.map((broker) => ({ ...broker, nodeId: broker.brokerId }))
    : [];
  return { ...response, brokers: await readdress(nodes, directory) };
}

/** Shown as Kafka shows a password. */
export function hideInConfigs(
  response: ResponseOf<typeof DescribeConfigs>,
): ResponseOf<typeof DescribeConfigs> {
  const results = response.results.map((result) => ({
    ...result,
    configs: result.configs.map((config) =>
      ADDRESS_CONFIGS.has(config.name) ? { ...config, value: null, isSensitive: true, synonyms: [] } : config,
    ),
  }));
  return { ...response, results };
}
