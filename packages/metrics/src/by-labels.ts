import type { Attributes } from '@opentelemetry/api';

type Node<Value> = { readonly children: Map<unknown, Node<Value>>; value?: Value };

/** One value for each set of labels, found without building a key. Callers give the same labels in the same order. */
export class ByLabels<Value> {
  readonly #root: Node<Value> = { children: new Map() };
  readonly values: Value[] = [];

  get(labels: Attributes): Value | undefined {
    let node: Node<Value> | undefined = this.#root;
    for (const name in labels) node = node?.children.get(labels[name]);
    return node?.value;
  }

  add(labels: Attributes, value: Value): Value {
    let node = this.#root;
    for (const name in labels) node = node.children.getOrInsert(labels[name], { children: new Map() });
    node.value = value;
    this.values.push(value);
    return value;
  }
}
