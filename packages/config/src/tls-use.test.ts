import { renewedBrokerTls, renewedTls } from './tls-use.js';

const [old, fresh] = [{ ca: ['old'] }, { key: 'key', cert: 'cert' }];

it('renews certificates only under the rules that they were vetted with', () => {
  const inUse = { material: old, clientAuth: 'required' };
  expect(renewedTls(inUse, { material: fresh, clientAuth: 'required' }).material).toBe(fresh);
  // With no truststore, a listener that still asks for certificates would take any public authority's.
  expect(renewedTls(inUse, { material: fresh, clientAuth: 'none' })).toBe(inUse);
  expect(renewedTls(inUse, null)).toBe(inUse);
  expect(renewedTls(null, inUse)).toBeNull();
});

it('never takes a certificate meant for SASL_SSL to a broker that is still reached over SSL', () => {
  const broker = (protocol, material) => ({ protocol, tls: { material, verifyHostname: true } });
  expect(renewedBrokerTls(broker('SSL', old), broker('SASL_SSL', fresh)).material).toBe(old);
  expect(renewedBrokerTls(broker('SASL_SSL', old), broker('SASL_SSL', fresh)).material).toBe(fresh);
});
