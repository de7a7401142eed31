const common = {
  transform: {
    '\\.ts$|/(@peculiar|asn1js)/.*\\.js$': [
      '@swc/jest',
      { jsc: { target: 'esnext', parser: { syntax: 'typescript' } } },
    ],
  },
  // The X.509 libraries come only as ES modules, which Jest cannot require.
  transformIgnorePatterns: ['/node_modules/(?!@peculiar/|asn1js/)'],
  // Sources name each other as the `.js` files that they compile to.
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': ['$1.js', '$1.ts'] },
  setupFiles: ['<rootDir>/scripts/offline.cjs'],
};

export default {
  // The integration suites mostly wait for their servers. More than two at once would starve them on a small machine.
  maxWorkers: 2,
  workerIdleMemoryLimit: '1GB',
  testTimeout: 60_000,
  globalSetup: '<rootDir>/tools/testkit/jest-global-setup.mjs',
  projects: [
    {
      ...common,
      displayName: 'unit',
      roots: ['<rootDir>/packages', '<rootDir>/tools'],
      testMatch: ['**/*.test.ts'],
    },
    {
      ...common,
      displayName: 'integration',
      roots: ['<rootDir>/integration-tests'],
      testMatch: ['**/*.test.ts'],
    },
  ],
};
