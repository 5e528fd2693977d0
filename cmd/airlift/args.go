package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/airlift/airlift/internal/problem"
	"github.com/airlift/airlift/internal/text/suggest"
)

func usageError(path []string, format string, args ...any) *problem.Error {
	return problem.BadInput(format, args...).Next("See `%s --help`.", strings.Join(append([]string{"airlift"}, path...), " "))
}

// wantsJSON is decided before parsing, so that a usage error is reported in JSON too.
func wantsJSON(args []string) bool {
	at := slices.Index(args, "--format")
	return slices.Contains(args, "--format=json") || at >= 0 && at+1 < len(args) && args[at+1] == "json"
}

// commandLine is the command that was named, and its arguments as the flag parser needs them.
type commandLine struct {
	command command
	path    []string
	args    []string
	help    bool
}

// parseLine finds the command, and catches mistyped commands and flags.
func parseLine(args []string) (commandLine, error) {
	line := commandLine{command: rootCommand()}
	if len(args) == 0 || args[0] == "help" {
		args = append(slices.Clone(args[min(len(args), 1):]), "--help")
	}
	if len(args) == 1 && args[0] == "--version" {
		args = []string{"version"}
	}
	for line.command.run == nil {
		if line.help = len(args) > 0 && (args[0] == "--help" || args[0] == "-h"); line.help {
			return line, nil
		}
		var names []string
		for _, sub := range line.command.subcommands {
			names = append(names, sub.name)
		}
		if len(args) == 0 || strings.HasPrefix(args[0], "-") {
			return line, usageError(line.path, "a command comes first: one of %s", strings.Join(names, ", "))
		}
		at := slices.Index(names, args[0])
		if at < 0 {
			return line, mistyped(usageError(line.path, "unknown command %q", args[0]), args[0], names, "")
		}
		line.command, line.path, args = line.command.subcommands[at], append(line.path, args[0]), args[1:]
	}
	flags, positionals, err := line.command.split(line.path, args)
	line.args, line.help = slices.Concat(flags, []string{"--"}, positionals), slices.Contains(flags, "--help")
	return line, err
}

func mistyped(err *problem.Error, typed string, known []string, dashes string) error {
	if nearest, near := suggest.Nearest(typed, known); near {
		return err.Next("Did you mean %s%s? %s", dashes, nearest, err.Fix)
	}
	return err
}

// split takes flags and positionals apart, since the parser would silently take a flag that follows a
// positional for another positional.
func (cmd command) split(path, args []string) (flags, positionals []string, err error) {
	takesValue := map[string]bool{"help": false, "h": false}
	var known []string
	for _, flag := range cmd.allFlags() {
		known = append(known, flag.Names()[0])
		for _, name := range flag.Names() {
			takesValue[name] = flag.(cli.DocGenerationFlag).TakesValue()
		}
	}
	for i, literal := 0, false; i < len(args); i++ {
		arg := args[i]
		name, _, inline := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(arg, "-"), "-"), "=")
		needsValue, isFlag := takesValue[name]
		switch {
		case arg == "--" && !literal:
			literal = true
		case literal || arg == "-" || !strings.HasPrefix(arg, "-"):
			if takesValue["file"] {
				flags = append(flags, "--file="+arg)
			} else {
				positionals = append(positionals, arg)
			}
		case name == "help" || name == "h":
			return []string{"--help"}, nil, nil
		case !isFlag && (strings.HasPrefix(arg, "-p") || name == "password"):
			return nil, nil, problem.BadInput("a password is never a flag's value, since other users can read those").
				Next("Use `airlift login --password-stdin`, or set AIRLIFT_USERNAME and AIRLIFT_PASSWORD.")
		case !isFlag:
			return nil, nil, mistyped(usageError(path, "unknown flag --%s", name), name, known, "--")
		case needsValue && !inline:
			if i++; i == len(args) || strings.HasPrefix(args[i], "--") {
				return nil, nil, usageError(path, "%s needs a value", arg)
			}
			flags = append(flags, "--"+cmd.longName(name)+"="+args[i])
		default:
			flags = append(flags, "--"+cmd.longName(name)+strings.TrimLeft(arg, "-")[len(name):])
		}
	}
	if cmd.args == "" && len(positionals) > 0 {
		return nil, nil, usageError(path, "`%s` takes only flags, and %q isn't one", strings.Join(path, " "), positionals[0])
	}
	return flags, positionals, nil
}

// longName spells every use of a flag alike: the parser refuses a mix of -f and --file.
func (cmd command) longName(name string) string {
	for _, flag := range cmd.allFlags() {
		if slices.Contains(flag.Names(), name) {
			return flag.Names()[0]
		}
	}
	return name
}
