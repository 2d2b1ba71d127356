alias-clash:
  text: >-
    In `renamed_symbols`, a source has one target, and no target is another's source. List all
    the names of one size under one target.
  example: |
    net:
      renamed_symbols: {T: [TIME], FRAMES: [TIME]}
axis-not-one:
  text: >-
    An output's `collapse_dims` names an axis that does not come to 1. Collapse or pin the symbols
    that it depends on, or leave the axis. An axis of unknown size is left to verification.
  example: |
    net:
      outputs:
        features: {collapse_dims: [0]}
beyond-model:
  severity: warning
  text: >-
    A range reaches past what the model's signature allows, or past what a bound input's type can
    count. The contract gets the narrower range. State that one.
channel-axis:
  text: >-
    `color`, and a list in `normalize`, need the channel axis. It is the `c` of `layout`, or else the
    only axis that has that many channels. Add a `layout`, or give the list that axis's length.
  example: |
    net:
      inputs:
        audio: {normalize: {mean: [0.5, 0.5]}}
damaged-lock:
  text: >-
    The lock is no signature file: it is cut short, holds a merge conflict, was edited, or is a
    contract. Restore it, or write it again with `remodeler lock MODEL`.
dropped-state:
  severity: warning
  text: >-
    An input such as `past_0_key`, `cache_k`, `state_in` or `h0` stays at the boundary, but the output
    that is its value for the next call is missing from `outputs_keep`. A caller could only ever make
    the first call.
doubtful-state:
  severity: warning
  text: >-
    The lock does not know a size of an output in `states`, so it may not fit its input. The export
    feeds it back, and fails if it does not.
duplicate-entry:
  text: >-
    A list names the same output, axis or combination twice. Remove one.
  example: |
    net:
      outputs_keep: [features, features]
duplicate-key:
  text: >-
    A mapping has the same key twice, and YAML would keep only one. Symbols count as the same in
    any letter case, and so do a short form and its long form. Merge the two.
  example: |
    net:
      inputs:
        audio: {rename: mel}
        audio: {dtype: float16}
empty-outputs-keep:
  severity: warning
  text: >-
    `outputs_keep: []` keeps every output, which is seldom what it seems to say. List the outputs
    to keep, or remove the key.
  example: |
    net:
      outputs_keep: []
empty-slice:
  severity: warning
  text: >-
    A slice in `select` is empty at every size. As in Python, `stop` is the first place left out.
  example: |
    net:
      outputs:
        features: {select: {2: "64:"}}
encoding:
  text: >-
    The file is not UTF-8, nor UTF-16 with a byte order mark. Save it as UTF-8.
false-assertion:
  text: >-
    A `tract_assert` with no label cannot hold together with the pins, the ranges, the enumerated
    sizes or the other assertions. Change one of them.
    With a label, it describes one scenario and is not compared with them.
  example: |
    net:
      inputs:
        audio: {eval_symbols: {TIME: 500}}
      extensions: ["tract_assert TIME<=100"]
fill-clash:
  text: >-
    An input is either bound to a size or filled with a constant. Keep one of the two keys.
  example: |
    net:
      inputs:
        length: {bind_scalar_to_dim_size: audio.TIME, constant: 50}
impossible-size:
  text: >-
    A pin or a collapse makes a dim negative, or makes it divide by zero, so the model cannot run
    at that size. Pin the symbol to a size that it takes.
  example: |
    net:
      inputs:
        audio: {eval_symbols: {TIME: 1}}
invalid-binding:
  text: >-
    A bound input is filled with the size of an axis of another input, which must stay at the
    boundary. It must be able to hold a size: no bool, and at most one axis that is not 1.
  example: |
    net:
      inputs:
        length: {bind_scalar_to_dim_size: length.BATCH}
invalid-cast:
  text: >-
    `dtype` casts between real numbers and booleans. A complex or text tensor keeps its type.
  example: |
    net:
      outputs:
        spectrum: {dtype: float32}
invalid-constant:
  text: >-
    A constant must broadcast to the input's shape, with its collapsed axes as 1, and fit the
    input's type without a change of value. Only a size of 1 broadcasts along a dynamic axis.
  example: |
    net:
      inputs:
        length: {constant: 0.5}
invalid-enumeration:
  text: >-
    Every combination in `enumerated_sizes` names the same symbols, and at least one.
  example: |
    net:
      enumerated_sizes: [{BATCH: 1, TIME: 100}, {TIME: 200}]
invalid-layout:
  text: >-
    The left side of a `layout` has a letter of its own for each of the model's axes. The right side
    has those letters in any order, and `1` for a new axis. It may leave an axis out only if that is
    1 or another key removes it.
  example: |
    net:
      inputs:
        audio: {layout: nct -> tc}
invalid-detections:
  text: >-
    `detections` needs `boxes` with 4 coordinates and a `format`, and `scores` for as many
    candidates. Its four results stay together, and take no key that would move their values.
  example: |
    net:
      detections:
        boxes: {output: features, format: xyxy}
        scores: {output: features}
invalid-labels:
  text: >-
    `labels` names each class, so their number must be the size of the axis that is ranked or is the
    layout's `c`, or else of any axis.
  example: |
    net:
      outputs:
        features: {labels: [cat, dog]}
invalid-normalize:
  text: >-
    `normalize` needs an input that the model takes as floats, and cannot divide by 0.
  example: |
    net:
      inputs:
        audio: {normalize: {std: 0}}
invalid-measure:
  text: >-
    A measure of `accept` could never hold, or never fail. A share or a cosine lies above 0 and is at
    most 1. `cosine`, and `top1` of floats, need a last axis of two places or more: use `max_error`
    for a single score. `matched` is for the `boxes` of `detections`.
  example: |
    net:
      outputs:
        features: {accept: {cosine: 99}}
invalid-postprocess:
  text: >-
    `postprocess` needs an output of floats, and an axis that `select` and earlier entries have left.
    Axes count as in the model, and the default is the model's last. `top_k` needs that many places,
    and a `mask` is an input whose axes are among the output's.
  example: |
    net:
      outputs:
        features: {select: {2: 0}, postprocess: softmax}
invalid-resize:
  text: >-
    `resize` needs a `fit`, a `layout` that names the `h` and the `w`, and a model whose own height
    and width are static or pinned. `shortest` is for `crop`, and `align` and `fill` are for `pad`.
  example: |
    net:
      inputs:
        audio: {resize: crop}
invalid-range:
  text: >-
    A symbol takes a range (`min`, `max`, `multiple_of`) or a list of `values`. It must leave at
    least one size, and `default` must be one of them. `min` is 1 unless given.
  example: |
    net:
      symbols:
        TIME: {min: 64, max: 8}
invalid-rename:
  text: >-
    Under a pattern, each `*` of a `rename` takes what one `*` of the pattern matched. So it cannot
    have more of them, and what results must be a name.
  example: |
    net:
      inputs:
        a*: {rename: in_*_*}
invalid-selection:
  text: >-
    An index in `select` must exist at every allowed size. Narrow the sizes under `symbols`, or take
    a slice. A symbol in an index or a slice must be pinned, or be given by an input that stays.
  example: |
    net:
      outputs:
        features: {select: {1: 0}}
invalid-value:
  text: >-
    A value is of the wrong kind for its key, such as a word in place of a list, or a fraction
    for a size. An extension may hold no `;` and no line break, which would end its statement.
  example: |
    net:
      inputs:
        audio: {collapse_dims: BATCH}
limit-exceeded:
  text: >-
    The file is larger than 8 MiB, nests deeper than 32 levels, or holds more than 300,000 keys
    and values once its aliases are expanded. Split it by subnet. Within one subnet, the assertions
    times the listed sizes, of `values` and `enumerated_sizes`, may come to 200,000.
lossy-cast:
  severity: warning
  text: >-
    The cast goes from a float to an integer type, so it cuts off fractions. It applies no scale,
    and is no quantisation.
  example: |
    net:
      outputs:
        features: {dtype: int8}
malformed-assertion:
  text: >-
    The form is `tract_assert [label:] EXPR OP EXPR`, where OP is `<=`, `>=`, `==`, `<` or `>`, and
    an expression has integers, symbols, `+ - * / %`, `min` and `max`.
  example: |
    net:
      extensions: ["tract_assert TIME<="]
name-clash:
  text: >-
    Two tensors at the boundary would have one name. Choose another `rename`. An output that is
    merely named like an input gets the suffix `_out` by itself.
  example: |
    net:
      inputs:
        audio: {rename: length}
newer-lock:
  text: >-
    A newer release of shape-remodeler wrote this lock, in a version of the format that this one
    does not know. Upgrade. `remodeler lock` does not overwrite such a file.
no-effect:
  severity: warning
  text: >-
    `rename` and `dtype` describe the boundary, and this tensor is not there: it is bound, constant,
    or missing from `outputs_keep`. Remove the key.
  example: |
    net:
      inputs:
        length: {constant: 50, dtype: int32}
not-a-tensor:
  text: >-
    The input or output is an ONNX sequence, map or optional. It can be kept, renamed or dropped,
    and no other key applies to it.
outside-range:
  text: >-
    A pin, a collapse, a default or an enumerated size lies outside the sizes that its symbol may
    take. Change the size or the range.
  example: |
    net:
      inputs:
        audio: {eval_symbols: {TIME: 5}}
      symbols:
        TIME: {min: 9}
partial-collapse:
  severity: warning
  text: >-
    A symbol is one size in its subnet, so collapsing it on one input makes it 1 on all. The other
    inputs keep the axis, with size 1. Collapse it there too, to drop it.
  example: |
    net:
      inputs:
        audio: {collapse_dims: [BATCH]}
range-clash:
  text: >-
    Two statements about one symbol leave it no size, or two of its names have different ranges.
    A statement is an entry of `symbols`, a plain bound in an assertion, or the model's own range.
  example: |
    net:
      symbols:
        TIME: {min: 200}
      extensions: ["tract_assert TIME<=100"]
size-clash:
  text: >-
    A symbol is one size in its subnet, and here it is given two. A collapse gives it the size 1.
  example: |
    net:
      inputs:
        audio: {eval_symbols: {BATCH: 2}}
        length: {eval_symbols: {BATCH: 4}}
stale-lock:
  text: >-
    The model is no longer what its lock says. Only `check --model` and `lock --check` can see this,
    since they load the model. Run `remodeler lock MODEL`, and then `remodeler check`.
stale-shape:
  text: >-
    `original_shape` is a claim about the model, and the lock says otherwise. Correct or remove the
    claim; or, if the lock is the older of the two, run `remodeler lock MODEL`.
  example: |
    net:
      inputs:
        audio: {original_shape: [BATCH, 128, TIME]}
sliding-cache:
  text: >-
    A Hugging Face decoder counts positions from its mask or from the length of its cache. Once a
    `select` drops the oldest entries, neither tells the position, and the results would be wrong.
    Write `source: {position_ids: true}`, and run `remodeler lock MODEL`. A cache of a fixed size
    also needs its mask at the boundary, to mark the places that are still empty.
stale-source:
  text: >-
    The `source` block edits the model, so the lock records it, and this one differs from the
    lock's. The subnet's other keys speak of the edited model, and are checked once
    `remodeler lock MODEL` has been run.
  example: |
    net:
      source: {dynamic_batch: true}
syntax:
  text: >-
    The file is not one valid YAML or JSON document, so nothing in it was checked. YAML is indented
    with spaces, and JSON has no comments and no trailing commas.
  example: |
    net:
      outputs_keep: [features
team-schema:
  text: >-
    The registry breaks a rule of the JSON Schema given with `check --schema`. That schema sees the
    registry in its long form, with symbols uppercased and empty values dropped.
undecided-assertions:
  severity: warning
  text: >-
    The search for sizes that keep all assertions found none within its effort, and could not rule
    them out, as with a product of large primes. Give each symbol a `default` that keeps them.
unknown-axis:
  text: >-
    An output's `collapse_dims` holds an index beyond its rank. Indices count from 0 in the model's
    own shape, and negative ones from its end.
  example: |
    net:
      outputs:
        features: {collapse_dims: [3]}
unfit-state:
  text: >-
    A pair in `states` says that callers feed an output back as an input. Both must stay at the
    boundary, with one type and rank. Each dim must be equal, or the input's must be a symbol that
    may take the output's size. A static cache that grows needs a `select` on its output. The model
    must get back the values that it gave, so a state takes no `postprocess`, `normalize` or swap of
    `color`, no `layout` on one side only, and no `dtype` that makes integers of floats.
  example: |
    net:
      states: {audio: features}
unknown-input:
  text: >-
    The subnet has no input of this name. Names are case-sensitive, and always the model's own,
    also for an input that has a `rename`. A binding stays within its subnet. With no lock, this
    is a warning unless it is a plain typo.
  example: |
    net:
      inputs:
        Audio: {rename: mel}
unknown-key:
  text: >-
    The key is misspelt, or stands at the wrong level.
  example: |
    net:
      inputs:
        audio: {renmae: mel}
unknown-output:
  text: >-
    The subnet has no output of this name. Names are case-sensitive, and always the model's own,
    also for an output that has a `rename`.
  example: |
    net:
      outputs_keep: [feature]
unknown-subnet:
  text: >-
    The model has no subnet of this name. A model that is a single module or file has one subnet,
    named `model`. A lock made with `--subnet` holds only those that were named.
  example: |
    encoder:
      outputs_keep: [features]
unknown-symbol:
  text: >-
    No dynamic axis has this symbol. Under an input, it must be one of that input's own, or an
    alias of one. With no lock, a symbol that an unlisted input might have is only a warning.
  example: |
    net:
      inputs:
        audio: {collapse_dims: [BACTH]}
unreadable-file:
  text: >-
    The file is missing, is a folder, or may not be read.
unserved-size:
  text: >-
    The registry promises a size at which the model does not run: an end of a range, a size between
    them, a listed value or a pin. Only `check --model` can see this, since it runs the model.
    `remodeler probe MODEL` prints the ranges that it takes.
unsized-input:
  text: >-
    An input that leaves the boundary must be made at run time, so each of its sizes has to come
    from an input that stays, a pin or a collapse.
  example: |
    net:
      inputs:
        audio: {constant: 0}
untried-size:
  needs_model: true
  severity: warning
  text: >-
    `check --model` could not run the model at any size, so it could not try the registry's sizes.
    The inputs that it made up are probably invalid: make such an input `constant`, or give the
    subnet `make_inputs`.
unused-ignore:
  severity: warning
  text: >-
    A comment `# remodeler: ignore[CODE]` accepts that warning on its own line, or on the next if it
    stands alone. This one accepts nothing: the warning is gone, the code is misspelt, or it is an
    error's. Remove or correct it.
  example: |
    net:  # remodeler: ignore[lossy-cast]
yaml-tag:
  text: >-
    A registry is plain data, and takes no YAML tags. Remove the tag; a name needs no `!!str`,
    since it is always read as the text that was typed.
  example: |
    net: !!map {}
