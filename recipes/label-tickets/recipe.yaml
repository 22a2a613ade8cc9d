# Label support tickets by topic and urgency, each with a quote as evidence.
# A model wrote the sample's tickets, and its column known_topic is model-labelled. See docs/tutorials/labels.md.
# No check can know the right label. This one refuses evidence that is not in the ticket.
task: |
  Label this support ticket with its topic, and say whether it is urgent.
  As evidence, quote the few words of the subject or body that decide the topic, exactly as they are written.
params: {tickets: tickets.csv}
items:
  rows: ${tickets}
  id: ticket
  columns: [subject, body]
facts:
  - "bug: something that should work does not. billing: charges, refunds and invoices, even if they are wrong."
  - "account: signing in and access. feature: a wish for something new. question: how to do something that exists."
  - A ticket is urgent only if work has stopped, data is being lost or money was taken wrongly. Tone does not count.
examples:
  - input: {subject: "URGENT!!! Dark mode", body: "Please add a dark theme, the white one is too bright."}
    result: {evidence: add a dark theme, topic: feature, urgent: false}
  - input: {subject: Locked out, body: "Nobody on our team can sign in since this morning."}
    result: {evidence: Nobody on our team can sign in, topic: account, urgent: true}
output:
  path: labels.csv
  schema:
    type: object
    properties:
      evidence: {type: string}
      topic: {enum: [bug, billing, account, feature, question]}
      urgent: {type: boolean}
    required: [evidence, topic, urgent]
    additionalProperties: false
strategy: agent
check: |
  python3 - {path} <<'END'
  import json, sys

  row = {name.casefold(): value for name, value in json.load(open(sys.argv[1], encoding="utf-8")).items()}
  evidence, subject, body = (" ".join(str(row[name]).casefold().split()) for name in ("evidence", "subject", "body"))
  if not evidence or (evidence not in subject and evidence not in body):
      sys.exit("the evidence must be words that stand in the subject or the body, in that order and spelling")
  END
