import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createCertificates } from './certificates.js';
import { Child, type Outcome } from './child.js';
import { installConda } from './install.js';
import { launch } from './launcher.js';
import { tempDir } from './paths.js';
import { answersOk, freePort, LOOPBACK } from './ports.js';

/** An API server with no controllers and no nodes: it validates and stores objects, and runs nothing. */
export interface KubernetesApi {
  helm(args: readonly string[]): Promise<Outcome>;
  kubectl(args: readonly string[], input?: string): Promise<Outcome>;
  stop(): Promise<void>;
}

export const installHelm = (): Promise<string> => installConda('kubernetes-helm', '>=3.14');

/** Runs a client in a home of its own, so that it never finds a cluster of the user's. */
function runClient(program: string, args: readonly string[], home: string, input?: string): Promise<Outcome> {
  const env = { HOME: home, KUBECONFIG: join(home, 'kubeconfig'), KUBERNETES_SERVICE_HOST: undefined };
  return new Child({ program, args, env, input }).wait(50_000);
}

export async function helm(args: readonly string[], home: string = tempDir('helm')): Promise<Outcome> {
  return runClient(join(await installHelm(), 'helm'), args, home);
}

export async function startKubernetesApi(): Promise<KubernetesApi> {
  const home = tempDir('kubernetes');
  const [port, etcdPort, peerPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const [etcdUrl, peerUrl] = [etcdPort, peerPort].map((each) => `http://${LOOPBACK}:${each}`);
  const { server, caFile } = await createCertificates();
  const token = randomUUID();
  writeFileSync(join(home, 'tokens.csv'), `${token},admin,admin,system:masters\n`);
  const cluster = { server: `https://${LOOPBACK}:${port}`, 'certificate-authority': caFile };
  const kubeconfig = {
    clusters: [{ name: 'test', cluster }],
    users: [{ name: 'test', user: { token } }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    'current-context': 'test',
  };
  writeFileSync(join(home, 'kubeconfig'), JSON.stringify(kubeconfig), { mode: 0o600 });
  const kubectlPath = join(await installConda('kubernetes-client', '>=1.27'), 'kubectl');
  const kubectl: KubernetesApi['kubectl'] = (args, input) => runClient(kubectlPath, args, home, input);

  const etcd = await launch({
    port: etcdPort,
    local: async () => ({
      program: join(await installConda('etcd', '>=3.4'), 'etcd'),
      args: [
        `--listen-client-urls=${etcdUrl}`,
        `--advertise-client-urls=${etcdUrl}`,
        `--listen-peer-urls=${peerUrl}`,
        `--initial-advertise-peer-urls=${peerUrl}`,
        `--initial-cluster=default=${peerUrl}`,
      ],
      cwd: home,
    }),
    isReady: () => answersOk(`${etcdUrl}/health`),
  });
  const api = await launch({
    port,
    local: async () => ({
      program: join(await installConda('kubernetes-server', '>=1.27'), 'kube-apiserver'),
      args: [
        `--etcd-servers=${etcdUrl}`,
        `--bind-address=${LOOPBACK}`,
        `--advertise-address=${LOOPBACK}`,
        '--endpoint-reconciler-type=none', // It refuses a loopback address.
        `--secure-port=${port}`,
        `--tls-cert-file=${server.certFile}`,
        `--tls-private-key-file=${server.keyFile}`,
        '--token-auth-file=tokens.csv',
        '--authorization-mode=RBAC',
        '--service-cluster-ip-range=10.96.0.0/24',
        `--service-account-issuer=${cluster.server}`,
        `--service-account-key-file=${server.certFile}`,
        `--service-account-signing-key-file=${server.keyFile}`,
      ],
      cwd: home,
    }),
    isReady: async () => (await kubectl(['get', '--raw=/readyz'])).code === 0,
  });
  return {
    helm: (args) => helm(args, home),
    kubectl,
    stop: async () => void (await Promise.all([api.kill(), etcd.kill()])),
  };
}
