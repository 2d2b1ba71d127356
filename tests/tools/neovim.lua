-- Edits a registry as a user would, and prints what Neovim made of the server's answers.
local seen = {}

local function set(...)
  vim.api.nvim_buf_set_lines(0, 0, -1, false, { ... })
end

local function await(condition)
  assert(vim.wait(30000, condition, 20), "timed out after " .. vim.inspect(seen))
end

local function await_codes(...)
  local due = { ... }
  await(function()
    return vim.deep_equal(due, vim.tbl_map(function(d) return d.code end, vim.diagnostic.get(0)))
  end)
end

local function ask(method, row, column)
  vim.api.nvim_win_set_cursor(0, { row, column })
  local client = vim.lsp.get_clients({ name = "remodeler" })[1]
  local params = vim.lsp.util.make_position_params(0, client.offset_encoding)
  return client:request_sync("textDocument/" .. method, params, 30000).result
end

vim.o.virtualedit = "onemore"
vim.cmd.edit("asr.yaml")
await(function() return #vim.lsp.get_clients({ bufnr = 0 }) > 0 end)

set("encoder: {inputs: {length: {rename: é😀}, audio_signl: {}}}")
await_codes("unknown-input")
local mark = vim.diagnostic.get(0)[1]
seen.marked = vim.api.nvim_buf_get_text(0, mark.lnum, mark.col, mark.end_lnum, mark.end_col, {})[1]
vim.api.nvim_win_set_cursor(0, { 1, mark.col })
vim.lsp.buf.code_action({ apply = true, context = { only = { "quickfix" } } })
await_codes()
seen.fixed = vim.api.nvim_get_current_line()

set("encoder:", "  inputs:", "    length:", "      dtype: int32")
await(function() return #vim.lsp.inlay_hint.get({ bufnr = 0 }) == 1
  and vim.lsp.inlay_hint.get({ bufnr = 0 })[1].inlay_hint.position.line == 2 end)
seen.hint = vim.lsp.inlay_hint.get({ bufnr = 0 })[1].inlay_hint.label
seen.hover = ask("hover", 3, 6).contents.value

local lock = vim.fn.readfile("asr.lock.json")
vim.fn.writefile(vim.tbl_map(function(l) return (l:gsub('"length"', '"n"')) end, lock), "asr.lock.json")
await_codes("unknown-input")
vim.fn.writefile(lock, "asr.lock.json")
await_codes()

set("encoder:", "  inputs:", "    audio_signal:", "      collapse_dims: [")
await_codes("syntax")
seen.offered = vim.tbl_map(function(item) return item.label end, ask("completion", 4, 22).items)

vim.fn.writefile({ vim.json.encode(seen) }, "seen.json")
