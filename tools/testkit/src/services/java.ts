import { readdirSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { type Command, run } from './child.js';
import { installOnce, runTool } from './install.js';
import { programsDir } from './paths.js';

/** Of the broker, its tools and the Java client. */
export const KAFKA_VERSION: string = process.env.HEDGEROW_KAFKA_VERSION || '4.4.0';
export const KAFKA_MAJOR: number = Number.parseInt(KAFKA_VERSION, 10);

/** Trades peak speed for a quick start on few cores. */
export const QUICK_JVM: readonly string[] = [
  '-XX:TieredStopAtLevel=1',
  '-XX:+UseSerialGC',
  '-Xms128m',
  '-Xmx512m',
];

/** Apache Kafka's broker, tools and client, with their dependencies. */
export async function kafkaJars(): Promise<string[]> {
  const pom = join(programsDir, 'java/pom.xml');
  const directory = await installOnce('kafka', KAFKA_VERSION + readFileSync(pom, 'utf8'), (target) =>
    runTool('mvn', [
      '--quiet',
      '--batch-mode',
      `--file=${pom}`,
      `-Dkafka.version=${KAFKA_VERSION}`,
      `-DoutputDirectory=${target}`,
      `-DmarkersDirectory=${target}`,
      'org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies',
    ]),
  );
  return readdirSync(directory)
    .filter((name) => name.endsWith('.jar'))
    .map((name) => join(directory, name));
}

export async function javaCommand(
  mainClass: string,
  args: readonly string[],
  jvmFlags: readonly string[] = QUICK_JVM,
  classPath: readonly string[] = [],
): Promise<Command> {
  const entries = [...classPath, ...(await kafkaJars())].join(delimiter);
  const quiet = ['-XX:-UsePerfData', '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'];
  return { program: 'java', args: [...quiet, ...jvmFlags, '-cp', entries, mainClass, ...args] };
}

/** Runs one of Kafka's own tools, such as `org.apache.kafka.tools.LeaderElectionCommand`. */
export async function runKafkaTool(mainClass: string, ...args: string[]): Promise<string> {
  return run(await javaCommand(mainClass, args));
}
