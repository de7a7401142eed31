/** What a consumer needs to know of a topic. It survives JSON. */
export type Backlog = Readonly<{ name: string; endOffsets: readonly number[]; bytes: number }>;
