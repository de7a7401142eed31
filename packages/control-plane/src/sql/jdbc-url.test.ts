import { parseJdbcUrl } from './jdbc-url.js';

const BASE = 'jdbc:postgresql://db:5433/inkless';

describe('parseJdbcUrl', () => {
  it.each([
    [
      `${BASE} `,
      { hosts: [{ host: 'db', port: 5433 }], database: 'inkless', sslMode: 'prefer', target: 'any' },
    ],
    ['jdbc:postgresql:inkless', { hosts: [{ host: 'localhost', port: 5432 }], database: 'inkless' }],
    ['jdbc:postgresql://db/', { hosts: [{ host: 'db', port: 5432 }], database: undefined }],
    [
      'jdbc:postgresql://a,[::1]:6/my%20db?targetServerType=master',
      {
        hosts: [
          { host: 'a', port: 5432 },
          { host: '::1', port: 6 },
        ],
        database: 'my db',
        target: 'primary',
      },
    ],
    [`${BASE}?ssl=true`, { sslMode: 'verify-full' }],
    [`${BASE}?ssl`, { sslMode: 'verify-full' }],
    [`${BASE}?ssl=false`, { sslMode: 'prefer' }],
    [`${BASE}?ssl=true&sslmode=Require`, { sslMode: 'require', unknownParameters: [] }],
    [
      `${BASE}?sslMode=VERIFY-CA&sslrootcert=/a/ca.pem`,
      { sslMode: 'verify-ca', sslRootCertPath: '/a/ca.pem' },
    ],
    [`${BASE}?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory`, { sslMode: 'require' }],
    [`${BASE}?sslcert=c.pem&sslkey=k.pk8`, { sslCertPath: 'c.pem', sslKeyPath: 'k.pk8' }],
    [
      `${BASE}?currentSchema=a,b&user=r&password=p%26w+d=`,
      { searchPath: 'a,b', user: 'r', password: 'p&w d=' },
    ],
    [
      `${BASE}?prepareThreshold=0&tcpKeepAlive=true`,
      { unknownParameters: ['prepareThreshold', 'tcpKeepAlive'] },
    ],
  ])('reads %s', (url, expected) => {
    expect(parseJdbcUrl(url)).toMatchObject(expected);
  });

  it.each([
    ['postgres://u:hunter2@db/x', 'must have the form'],
    ['jdbc:postgresql://u:hunter2@db/x', 'user:password@'],
    ['jdbc:postgresql://db:hunter2/x', 'port'],
    ['jdbc:postgresql://db:70000/x', 'port'],
    [`${BASE}?password=hunter2%`, 'percent escape in password'],
    [`${BASE}?password=a&hunter2%=%`, 'percent escape'],
    [`${BASE}?password=hunter2&sslmode=on`, 'sslmode that is not one of'],
    [`${BASE}?ssl=yes`, 'neither true nor false'],
    [`${BASE}?socketFactory=com.example.Factory`, 'only a JVM'],
    [`${BASE}?channelBinding=require`, 'not supported'],
  ])('refuses %s, with the cause and without the password', (url, cause) => {
    expect(() => parseJdbcUrl(url)).toThrow(cause);
    expect(() => parseJdbcUrl(url)).not.toThrow('hunter2');
  });

  it('does not report the tail of a password as a parameter', () => {
    expect(parseJdbcUrl(`${BASE}?password=a&hunter2`).unknownParameters.join()).not.toContain('hunter2');
  });
});
