package examples

import (
	"path/filepath"
	"regexp"
	"strings"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	typedText   = regexp.MustCompile(`^(\$ |muster |curl |go |\.ci/)`)
	comment     = regexp.MustCompile(`(^|\s+)#.*`)
)

func pages() []string { return append(must(filepath.Glob("../docs/*.md")), "../README.md") }

// command is one that a page tells its reader to type, with what the page says that it prints.
type command struct{ line, output string }

// commandsOf reads a page's shell blocks. In a transcript, the commands are the lines that start with "$ ".
func commandsOf(page string) (commands []command) {
	for _, block := range fencedBlock.FindAllStringSubmatch(read(page), -1) {
		language, text := block[1], block[2]
		if language != "sh" && language != "bash" && !typedText.MatchString(text) {
			continue
		}
		transcript, unfinished := strings.HasPrefix(text, "$ "), ""
		for line := range strings.Lines(text) {
			typed, prompted := strings.CutPrefix(line, "$ ")
			if transcript && !prompted && unfinished == "" {
				commands[len(commands)-1].output += line
				continue
			}
			typed = strings.TrimSpace(unfinished + comment.ReplaceAllString(typed, ""))
			unfinished = ""
			if start, continued := strings.CutSuffix(typed, `\`); continued || strings.Count(typed, "'")%2 == 1 {
				unfinished = start
			} else if typed != "" {
				commands = append(commands, command{line: typed})
			}
		}
	}
	return commands
}
