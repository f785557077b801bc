package shell

import (
	"slices"
	"strings"
)

// findFileOptions returns the options of a program whose operands are all files that it reads. None of
// the options writes, runs a program or names a file, in the GNU or the BSD version.
func findFileOptions(program string) (options optionSet, found bool) {
	switch program {
	case "cat":
		return optionSet{switches: "-A -b -e -E -n -s -t -T -v"}, true
	case "head", "tail":
		return optionSet{switches: "-q -v", valued: "-c -n --bytes --lines", allowsCount: true}, true
	case "wc":
		return optionSet{switches: "-c -l -L -m -w"}, true
	case "nl":
		return optionSet{valued: "-b -s -v -w"}, true
	case "cut":
		return optionSet{switches: "-s", valued: "-b -c -d -f"}, true
	case "sort":
		return optionSet{switches: "-b -f -h -n -r -s -u -V", valued: "-k -t"}, true
	case "diff":
		return optionSet{switches: "-b -B -i -q -s -u -w", valued: "-U"}, true
	case "cmp":
		return optionSet{switches: "-l -s"}, true
	}
	return optionSet{}, false
}

// checkCommand reports whether running program with args only reads the workspace.
func (c Context) checkCommand(program string, args []string) bool {
	switch program { // these are built into the shell
	case "echo", "true", "false":
		return true
	case "pwd":
		return len(args) == 0
	}
	return c.checkProgramArguments(program, args) && c.isProgramTrusted(program)
}

func (c Context) checkProgramArguments(program string, args []string) bool {
	switch program {
	case "basename", "dirname", "tr": // these open no file
		return true
	case "ls":
		parsed, ok := optionSet{switches: "-1 -a -A -d -F -h -i -l -p -r -R -s -S -t", attached: "--color"}.parseArguments(args)
		return ok && all(slices.Concat(parsed.operands, parsed.trailingWords), c.isPathReadable)
	case "uniq": // a second operand is an output file
		parsed, ok := optionSet{switches: "-c -d -i -u"}.parseArguments(args)
		return ok && len(parsed.operands)+len(parsed.trailingWords) <= 1 && all(parsed.operands, c.isFileReadable)
	case "sed":
		return len(args) >= 2 && args[0] == "-n" && isPrintScript(args[1]) &&
			all(args[2:], func(operand string) bool { return !strings.HasPrefix(operand, "-") && c.isFileReadable(operand) })
	case "grep":
		return c.checkGrep(args)
	case "rg":
		return c.checkRipgrep(args)
	case "find":
		return c.checkFind(args)
	case "git":
		return c.checkGitRead(args)
	}
	options, found := findFileOptions(program)
	parsed, ok := options.parseArguments(args)
	return found && ok && all(slices.Concat(parsed.operands, parsed.trailingWords), c.isFileReadable)
}

// isPrintScript reports whether the sed script only prints one line or range, as in 10,20p.
func isPrintScript(script string) bool {
	addresses, isPrint := strings.CutSuffix(script, "p")
	return isPrint && all(strings.SplitN(addresses, ",", 2), func(address string) bool { return address == "$" || isNumber(address) })
}

func (c Context) checkGrep(args []string) bool {
	parsed, ok := optionSet{
		switches: "-a -c -E -F -h -H -i -I -l -L -n -o -P -q -r -s -v -w -x",
		valued:   "-A -B -C -e -m --exclude --exclude-dir --include",
		attached: "--color",
	}.parseArguments(args)
	return ok && c.getVariable("GREP_OPTIONS") == "" && c.checkSearch(parsed, parsed.hasOption("-r"))
}

func (c Context) checkRipgrep(args []string) bool {
	parsed, ok := optionSet{
		switches: "-c -F -H -i -I -l -n -N -o -q -s -S -U -v -w -x --count --files --files-with-matches --fixed-strings --heading " +
			"--hidden --ignore-case --line-number --no-heading --no-ignore --smart-case",
		valued: "-A -B -C -e -g -m -t -T --color --context --glob --max-count --max-depth --type",
	}.parseArguments(args)
	if !ok || c.getVariable("RIPGREP_CONFIG_PATH") != "" {
		return false
	}
	if parsed.hasOption("--files") { // lists names, and reads no file
		return all(parsed.operands, c.isPathReadable)
	}
	parsed.trailingWords = nil // rg accepts options after operands on every platform
	return c.checkSearch(parsed, true)
}

// checkSearch checks the paths of a search, whose first operand is the pattern unless it has -e.
func (c Context) checkSearch(parsed parsedArguments, isRecursive bool) bool {
	paths := parsed.operands
	if !parsed.hasOption("-e") && len(paths) > 0 {
		paths = paths[1:]
	}
	if !isRecursive {
		return all(slices.Concat(paths, parsed.trailingWords), c.isPathReadable)
	}
	if len(paths) == 0 {
		paths = []string{"."}
	}
	return all(slices.Concat(paths, parsed.trailingWords), c.isTreeReadable)
}

func (c Context) checkFind(args []string) bool {
	const switches = "! ( ) -a -and -empty -not -o -or -print -print0 -prune"
	const valued = "-iname -ipath -maxdepth -mindepth -mmin -mtime -name -path -size -type"
	for len(args) > 0 && !strings.HasPrefix(args[0], "-") && !isListed(switches, args[0]) {
		if !c.isPathReadable(args[0]) {
			return false
		}
		args = args[1:]
	}
	for len(args) > 0 {
		switch {
		case isListed(switches, args[0]):
			args = args[1:]
		case isListed(valued, args[0]) && len(args) > 1:
			args = args[2:]
		default:
			return false
		}
	}
	return true
}
