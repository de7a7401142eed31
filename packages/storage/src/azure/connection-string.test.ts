import { parseConnectionString } from './connection-string.js';

const KEY = 'AccountName=a;AccountKey=a2V5==';

it.each([
  [`DefaultEndpointsProtocol=https;${KEY}`, 'https://a.blob.core.windows.net'],
  [`${KEY};EndpointSuffix=core.chinacloudapi.cn;`, 'https://a.blob.core.chinacloudapi.cn'],
  [` accountname = a ; ACCOUNTKEY=a2V5== ;BlobEndpoint=http://127.0.0.1:1/a\r\n`, 'http://127.0.0.1:1/a'],
])('finds the account of %j', (text, endpoint) => {
  expect(parseConnectionString(text)).toEqual({
    kind: 'key',
    endpoint,
    accountName: 'a',
    accountKey: 'a2V5==',
  });
});

it("knows the emulator's short form", () => {
  expect(parseConnectionString('UseDevelopmentStorage=true')).toMatchObject({
    endpoint: 'http://127.0.0.1:10000/devstoreaccount1',
    accountName: 'devstoreaccount1',
  });
});

it.each([
  ['AccountKey=k', 'neither AccountName nor BlobEndpoint'],
  ['AccountName=a', 'neither AccountKey nor SharedAccessSignature'],
  ['BlobEndpoint=https://a.example.com;AccountKey=k', 'AccountKey without AccountName'],
  [`DefaultEndpointsProtocol=ftp;${KEY}`, 'HTTP or HTTPS'],
])('says what %j lacks', (text, reason) => expect(parseConnectionString(text)).toContain(reason));
