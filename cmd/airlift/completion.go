package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/airlift/airlift/internal/text/shell"
)

func (c *call) completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		ArgsUsage: "bash|zsh|fish",
		Category:  setupCommands,
		Usage:     "print a shell's completion script",
		UsageText: "source <(airlift completion bash)\n" +
			"airlift completion zsh > \"${fpath[1]}/_airlift\"\n" +
			"airlift completion fish > ~/.config/fish/completions/airlift.fish",
		Action: c.action(runCompletion),
	}
}

func runCompletion(_ context.Context, c *call) error {
	write, known := map[string]func(io.Writer){"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}[c.cli.Args().First()]
	if !known || c.cli.NArg() != 1 {
		return c.usageError("name one shell: bash, zsh or fish")
	}
	var script strings.Builder
	write(&script)
	report(c, "script", script.String())
	_, err := io.WriteString(c.text(), script.String())
	return err
}

// choices lists the values of the flags that have few.
var choices = map[string]string{
	"format":       "text json",
	"layout":       "path host flat",
	"on-tag-moved": "update keep fail",
	"runtime":      "containerd cri-o cri-dockerd dockershim",
}

// candidates writes shell code that sets $offer from $line (the words so far), $prev and $cur. bash
// and zsh share it. An empty $offer means file names.
func candidates(w io.Writer) {
	fmt.Fprintln(w, `  local offer=""`+"\n"+`  case "$line" in`)
	walkCommands(new(call).rootCommand(), nil, func(path []string, cmd *cli.Command) {
		var words []string
		for _, sub := range cmd.Subcommands {
			words = append(words, sub.Name)
		}
		prefix := strings.Join(append(path, ""), " ")
		if cmd.Action == nil {
			fmt.Fprintf(w, "    %q) offer=%q ;;\n", prefix, strings.Join(words, " "))
			return
		}
		for _, flag := range cmd.VisibleFlags() {
			words = append(words, "--"+flag.Names()[0])
		}
		if cmd.Name == "completion" {
			fmt.Fprintf(w, "    %q) offer=%q ;;\n", prefix, strings.ReplaceAll(cmd.ArgsUsage, "|", " "))
		}
		fmt.Fprintf(w, "    %q*) [[ $cur == -* ]] && offer=%q ;;\n", prefix, strings.Join(append(words, "--help"), " "))
	})
	fmt.Fprintln(w, "  esac\n"+`  case "$prev" in`)
	for _, flag := range slices.Sorted(maps.Keys(choices)) {
		fmt.Fprintf(w, "    --%s) offer=%q ;;\n", flag, choices[flag])
	}
	fmt.Fprintln(w, "  esac")
}

func bashCompletion(w io.Writer) {
	fmt.Fprint(w, `_airlift() {
  local cur=${COMP_WORDS[COMP_CWORD]} prev=${COMP_WORDS[COMP_CWORD-1]} line="" word
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do line+="$word "; done
`)
	candidates(w)
	fmt.Fprint(w, `  COMPREPLY=($(compgen -W "$offer" -- "$cur"))
}
complete -o default -F _airlift airlift
`)
}

func zshCompletion(w io.Writer) {
	fmt.Fprint(w, `#compdef airlift
_airlift() {
  local cur=${words[CURRENT]} prev=${words[CURRENT-1]} line="" i
  for ((i = 2; i < CURRENT; i++)); do line+="${words[i]} "; done
`)
	candidates(w)
	fmt.Fprint(w, `  if [[ -n $offer ]]; then compadd -- ${=offer}; else _files; fi
}
if [[ ${funcstack[1]} == _airlift ]]; then _airlift "$@"; else compdef _airlift airlift; fi
`)
}

func fishCompletion(w io.Writer) {
	fmt.Fprint(w, `function __airlift_is
    string match -q -- $argv[1] (string join ' ' -- airlift (commandline -opc)[2..] '')
end
complete -c airlift -f -n '__airlift_is "airlift completion "' -a 'bash zsh fish'
`)
	walkCommands(new(call).rootCommand(), nil, func(path []string, cmd *cli.Command) {
		line := strings.Join(slices.Concat([]string{"airlift"}, path, []string{""}), " ")
		for _, sub := range cmd.Subcommands {
			fmt.Fprintf(w, "complete -c airlift -f -n '__airlift_is %q' -a %s -d %s\n",
				line, sub.Name, shell.Quote(sub.Usage))
		}
		for _, flag := range cmd.VisibleFlags() {
			names := flag.Names()
			options := "-l " + strings.Join(names, " -s ")
			if values, few := choices[names[0]]; few {
				options += " -x -a " + shell.Quote(values)
			} else if takesValue(flag) {
				options += " -r"
			}
			fmt.Fprintf(w, "complete -c airlift -n '__airlift_is %q' %s -d %s\n",
				line+"*", options, shell.Quote(flagMeaning(flag)))
		}
	})
}
