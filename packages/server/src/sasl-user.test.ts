import { claimedUser, UNNAMED_USER } from './sasl-user.js';

const bearer = (claims) =>
  `auth=Bearer e30.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.\x01`;

it.each([
  ['PLAIN', '\0alice\0secret', 'alice'],
  ['PLAIN', 'no separators', UNNAMED_USER],
  ['SCRAM-SHA-512', 'n,,n=a=2Cb=3Dc,r=nonce', 'a,b=c'],
  ['OAUTHBEARER', `n,,\x01${bearer({ sub: 'alice' })}\x01`, 'alice'],
  ['OAUTHBEARER', `n,,\x01${bearer({ sub: 'alice' })}${bearer({ sub: 'bob' })}\x01`, UNNAMED_USER],
  ['OAUTHBEARER', 'n,,\x01auth=Bearer opaque\x01\x01', UNNAMED_USER],
  ['GSSAPI', 'ticket', UNNAMED_USER],
])('reads the user of %s from %j', (mechanism, message, user) => {
  expect(claimedUser(mechanism, Buffer.from(message))).toBe(user);
});
