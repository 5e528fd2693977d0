package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/airlift/airlift/internal/text/shell"
)

func completionCommand() command {
	return command{
		name: "completion", args: "bash|zsh|fish",
		usage: "print a shell's completion script",
		example: "source <(airlift completion bash)\nairlift completion zsh > \"${fpath[1]}/_airlift\"\n" +
			"airlift completion fish > ~/.config/fish/completions/airlift.fish",
		run: runCompletion,
	}
}

func runCompletion(_ context.Context, c *call) error {
	write, known := map[string]func(io.Writer){"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}[c.cli.Args().First()]
	if !known || c.cli.NArg() != 1 {
		return usageError([]string{c.name}, "name one shell: bash, zsh or fish")
	}
	var script strings.Builder
	write(&script)
	report(c, "script", script.String())
	_, err := io.WriteString(c.text(), script.String())
	return err
}

// walk visits each command after its subcommands.
func (cmd command) walk(path []string, visit func(path []string, cmd command)) {
	for _, sub := range cmd.subcommands {
		sub.walk(append(slices.Clone(path), sub.name), visit)
	}
	visit(path, cmd)
}

// choices lists the values of the flags that have few.
var choices = []struct{ flag, values string }{
	{"format", "text json"}, {"layout", "path host flat"}, {"on-tag-moved", "update keep fail"}, {"runtime", "containerd cri-o cri-dockerd dockershim"},
}

// candidates writes shell code that sets $offer from $line (the words so far), $prev and $cur. bash
// and zsh share it. An empty $offer means file names.
func candidates(w io.Writer) {
	fmt.Fprintln(w, `  local offer=""`+"\n"+`  case "$line" in`)
	rootCommand().walk(nil, func(path []string, cmd command) {
		var words []string
		for _, sub := range cmd.subcommands {
			words = append(words, sub.name)
		}
		prefix := strings.Join(append(path, ""), " ")
		if cmd.run == nil {
			fmt.Fprintf(w, "    %q) offer=%q ;;\n", prefix, strings.Join(words, " "))
			return
		}
		for _, flag := range cmd.flagHelp() {
			words = append(words, "--"+flag.long)
		}
		if cmd.name == "completion" {
			fmt.Fprintf(w, "    %q) offer=%q ;;\n", prefix, strings.ReplaceAll(cmd.args, "|", " "))
		}
		fmt.Fprintf(w, "    %q*) [[ $cur == -* ]] && offer=%q ;;\n", prefix, strings.Join(append(words, "--help"), " "))
	})
	fmt.Fprintln(w, "  esac\n"+`  case "$prev" in`)
	for _, choice := range choices {
		fmt.Fprintf(w, "    --%s) offer=%q ;;\n", choice.flag, choice.values)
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
	rootCommand().walk(nil, func(path []string, cmd command) {
		line := strings.Join(slices.Concat([]string{"airlift"}, path, []string{""}), " ")
		for _, sub := range cmd.subcommands {
			fmt.Fprintf(w, "complete -c airlift -f -n '__airlift_is %q' -a %s -d %s\n", line, sub.name, shell.Quote(sub.usage))
		}
		for _, flag := range cmd.flagHelp() {
			options := "-l " + flag.long
			if flag.short != "" {
				options += " -s " + flag.short
			}
			if at := slices.IndexFunc(choices, func(c struct{ flag, values string }) bool { return c.flag == flag.long }); at >= 0 {
				options += " -x -a " + shell.Quote(choices[at].values)
			} else if flag.value != "" {
				options += " -r"
			}
			fmt.Fprintf(w, "complete -c airlift -n '__airlift_is %q' %s -d %s\n", line+"*", options, shell.Quote(flag.usage))
		}
	})
}
