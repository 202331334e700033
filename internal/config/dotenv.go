package config

import (
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxValueBytes = 100_000 // Linux refuses to start a program with a variable over 128 KiB

var (
	assignment    = regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([A-Za-z_][A-Za-z0-9_]*)[ \t]*=([ \t]*)`)
	blankOrRemark = regexp.MustCompile(`^[ \t]*(#.*)?$`)
	endRemark     = regexp.MustCompile(`[ \t]+#.*$`)
	doubleQuoted  = regexp.MustCompile(`(?s)^"((?:[^"\\]|\\.)*)"`)
	singleQuoted  = regexp.MustCompile(`^'((?:'\\''|[^'])*)'`)
	escapes       = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\\`, `\`, `\$`, "$")
)

// parseDotenv reads a secrets file. It never expands $, which is why no dotenv library serves, and its
// problems never quote a value.
func parseDotenv(file string, data []byte) (map[string]string, Problems) {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // bad bytes become U+FFFD
	rest := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded))
	values, lines := map[string]string{}, map[string]int{}
	var problems Problems
	for line := 1; rest != "" && len(problems) < maxProblems; {
		name, value, length, complaint := parseEntry(rest)
		if earlier, repeated := values[name]; complaint == "" && repeated && earlier != value {
			complaint = fmt.Sprintf("has another value on line %d; keep one", lines[name])
		}
		if complaint != "" {
			problems = append(problems, Problem{File: file, Line: line, Key: name, Message: complaint})
		} else if name != "" {
			values[name], lines[name] = value, line
		}
		line += strings.Count(rest[:length], "\n") + 1
		rest = rest[min(length+1, len(rest)):]
	}
	return values, problems
}

// parseEntry reads the entry at the start of text, and says how many bytes it spans before its last newline.
func parseEntry(text string) (name, value string, length int, complaint string) {
	first, _, _ := strings.Cut(text, "\n")
	if blankOrRemark.MatchString(first) {
		return "", "", len(first), ""
	}
	head := assignment.FindStringSubmatch(first)
	if head == nil {
		return "", "", len(first), "is not NAME=value; put a value of several lines in quotes, and start a comment with #"
	}
	name, body := head[1], text[len(head[0]):]
	if !strings.HasPrefix(body, `"`) && !strings.HasPrefix(body, "'") {
		value, length = strings.Trim(endRemark.ReplaceAllString(head[2]+first[len(head[0]):], ""), " \t"), len(first)
	} else {
		quoted := singleQuoted.FindStringSubmatch(body)
		if quoted != nil {
			value = strings.ReplaceAll(quoted[1], `'\''`, "'")
		} else if quoted = doubleQuoted.FindStringSubmatch(body); quoted != nil {
			value = escapes.Replace(quoted[1])
		} else {
			return name, "", len(text), "its opening quote is never closed; close it"
		}
		tail, _, _ := strings.Cut(body[len(quoted[0]):], "\n")
		length = len(head[0]) + len(quoted[0]) + len(tail)
		if stray := !blankOrRemark.MatchString(tail); stray && strings.Contains(quoted[0], "\n") {
			return name, "", length, "its opening quote is not closed on this line, and text follows the next one; close it"
		} else if stray {
			return name, "", length, `text follows its closing quote; use the other kind of quote around the value, or \" inside double quotes`
		}
	}
	switch {
	case strings.ContainsAny(value, "\x00\uFFFD"):
		complaint = "holds bytes that are not UTF-8 text; save the file as UTF-8"
	case len(value) > maxValueBytes:
		complaint = fmt.Sprintf("is over the limit of %d bytes; shorten it", maxValueBytes)
	}
	return name, value, length, complaint
}
