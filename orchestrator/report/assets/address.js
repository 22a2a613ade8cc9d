// The address is the whole state of the page: a view's name, and then its filters as a query.

class Address {
  constructor(hash) {
    const [, view, query] = /^#?([^?]*)\??(.*)$/s.exec(hash);
    const batch = /^batch-(\d+)$/.exec(view);
    this.view = batch ? "items" : view;
    this.query = new URLSearchParams(batch ? { batch: batch[1] } : query);
  }

  get(key) {
    return this.query.get(key);
  }

  // A whole number from 1 to `most`, whatever was typed.
  position(key, most) {
    return Math.max(1, Math.min(most, parseInt(this.get(key), 10) || 1));
  }

  // The hash with these keys changed, and with null taking one out. The place in the list starts anew.
  with(changes) {
    return hashOf(this.view, { ...Object.fromEntries(this.query), page: null, at: null, ...changes });
  }
}

function hashOf(view, filters = {}) {
  const query = String(new URLSearchParams(Object.entries(filters).filter(([, value]) => value != null)));
  return query ? `#${view}?${query}` : `#${view}`;
}

const itemsHash = (filters) => hashOf("items", filters);

const stepFilter = (step) => ({ step: step.name || null });
