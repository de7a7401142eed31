/** Where an archive's parts lie. docs/index-format.md describes them. */

const baseOf = (objectKeyPrefix: string): string => [objectKeyPrefix, 'hedgerow'].filter(Boolean).join('/');
/** Padded, so that a listing is in order. */
const numbered = (position: number): string => `${position}`.padStart(16, '0');

export const lastName = (key: string): string => key.slice(key.lastIndexOf('/') + 1);

export const rootOf = (objectKeyPrefix: string, archiveId: string): string =>
  `${baseOf(objectKeyPrefix)}/${archiveId}`;
export const markersUnder = (objectKeyPrefix: string): string => `${baseOf(objectKeyPrefix)}/archives/`;
export const markerKey = (root: string): string => root.replace(/[^/]+$/, 'archives/$&');

export const objectsUnder = (root: string): string => `${root}/objects/`;
/** It names an entry that existed before the upload, so a listing shows if the journal has lost its end. */
export const objectKey = (root: string, name: string, position: number): string =>
  `${objectsUnder(root)}${name}.${position}`;
export const uploadedAfter = (key: string): number => Number(/\.(\d+)$/.exec(key)?.[1] ?? 0);
/** Where 0.1.0 put its objects, which have no descriptions. */
export const bareObjectsUnder = (root: string): string => root.replace(/hedgerow\/([^/]+)$/, '$1/');
export const entriesUnder = (root: string): string => `${root}/journal/`;
export const entryKey = (root: string, position: number): string => entriesUnder(root) + numbered(position);
export const checkpointsUnder = (root: string): string => `${root}/checkpoints/`;
export const checkpointKey = (root: string, position: number): string =>
  checkpointsUnder(root) + numbered(position);
export const pagesUnder = (root: string): string => `${root}/pages/`;
export const pageKey = (root: string, position: number, name: string): string =>
  `${pagesUnder(root)}${numbered(position)}-${name}`;

/** Of an entry, a checkpoint or a page. */
export const positionOf = (key: string): number => Number.parseInt(lastName(key), 10);
