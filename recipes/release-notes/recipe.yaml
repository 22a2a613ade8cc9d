# Take the changes out of PDF release notes, label each by area, and sum up each area.
# It needs the extra for documents. In your clone of orchestrator, run: pip install '.[documents]'
params: {notes: notes}
strategy: agent
steps:
  - name: extract
    task: |
      List every change that these release notes describe, in their order.
      Quote each change's sentence as it is written, and give the page on which it starts.
      A change is breaking if something that worked before now fails or behaves differently.
    items:
      files: ${notes}/**/*.pdf
    output:
      path: changes.csv
      each: changes
      schema:
        type: object
        properties:
          changes:
            type: array
            items:
              type: object
              properties:
                change: {type: string}
                page: {type: integer, minimum: 1}
                breaking: {type: boolean}
              required: [change, page, breaking]
              additionalProperties: false
        required: [changes]
        additionalProperties: false

  - name: label
    task: |
      Say which area of the product this change touches.
      As evidence, quote the few words of the change that decide it, exactly as they are written.
    facts:
      - "api: what programs call. cli: commands and their flags. storage: files, databases and their formats."
    items: {from: extract, columns: change}
    output:
      path: areas.xlsx
      schema:
        type: object
        properties:
          evidence: {type: string}
          area: {enum: [api, cli, storage, other]}
        required: [evidence, area]
        additionalProperties: false
    # No check can know the right area. This one refuses evidence that is not in the change.
    check: |
      python3 - {path} <<'END'
      import json, sys

      row = json.load(open(sys.argv[1], encoding="utf-8"))
      evidence, change = (" ".join(row[name].casefold().split()) for name in ("evidence", "change"))
      if not evidence or evidence not in change:
          sys.exit("the evidence must be words that stand in the change, in that order and spelling")
      END

  - name: sum
    task: |
      Sum up these changes in at most three sentences, for someone who is about to upgrade.
      Put the breaking ones first, and say what to do about them.
    items: {from: label, group_by: area, columns: [path, change, breaking]}
    output:
      path: summary.csv
      schema:
        type: object
        properties:
          summary: {type: string}
        required: [summary]
        additionalProperties: false
