// Package sqldump writes, loads and checks the SQL dumps of MySQL and MariaDB.
package sqldump

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// MaxStatementBytes is the server's own limit.
const MaxStatementBytes = 1 << 30

// decompressed undoes gzip or zstd, if the stream is either.
func decompressed(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	switch magic, _ := buffered.Peek(4); {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(buffered)
	case bytes.Equal(magic, []byte("\x28\xb5\x2f\xfd")):
		return zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(1<<31))
	case bytes.HasPrefix(magic, []byte("\xff\xfe")), bytes.HasPrefix(magic, []byte("\xfe\xff")):
		return nil, errors.New("it is UTF-16, as PowerShell's > writes, which alters binary values; dump again with --result-file")
	case bytes.HasPrefix(magic, []byte("PK\x03\x04")), bytes.HasPrefix(magic, []byte("BZh")), bytes.HasPrefix(magic, []byte("\xfd7zX")):
		return nil, errors.New("it is a zip, bzip2 or xz file; unpack it first, or use `primetime db restore` if it is a Primetime backup")
	case bytes.HasPrefix(magic, []byte("\xef\xbb\xbf")):
		_, _ = buffered.Discard(3)
	}
	return buffered, nil
}

type statement struct {
	line int
	text []byte
}

// scanner splits a dump into statements as the mariadb client does.
type scanner struct {
	input     *bufio.Reader
	delimiter []byte
	escapes   bool              // false under NO_BACKSLASH_ESCAPES
	remark    func(text []byte) // gets each line comment between statements
	line      int
	rest      []byte // of the current line
}

func newScanner(r io.Reader, remark func([]byte)) *scanner {
	return &scanner{input: bufio.NewReaderSize(r, 1<<20), delimiter: []byte(";"), escapes: true, remark: remark}
}

var (
	errEnd           = errors.New("no more statements") // not io.EOF, which a failure may wrap
	errCutShort      = errors.New("it ends in the middle of a statement, so it was cut short or is not SQL; dump it again")
	errTooLong       = errors.New("a statement is over the limit of 1 GiB")
	delimiterCommand = regexp.MustCompile(`^(?i:delimiter)[ \t]+(\S+)`)
	codeComment      = regexp.MustCompile(`^/\*(M?)!(\d{5,6})?`)
)

// codeMarker returns the length of the opening of a comment whose text MariaDB 11.8 runs, or 0.
func codeMarker(text []byte) int {
	match := codeComment.FindSubmatch(text[:min(len(text), 10)])
	if match == nil {
		return 0
	}
	version, _ := strconv.Atoi(string(match[2]))
	if forMySQL := len(match[1]) == 0 && version >= 50700 && version <= 99999; forMySQL || version >= 110900 {
		return 0
	}
	return len(match[0])
}

func startsLineComment(text []byte) bool {
	return text[0] == '#' || bytes.HasPrefix(text, []byte("--")) && (len(text) == 2 || text[2] <= ' ')
}

func (s *scanner) readLine() (err error) {
	s.line++
	if s.rest, err = s.input.ReadSlice('\n'); errors.Is(err, bufio.ErrBufferFull) {
		whole := bytes.Clone(s.rest)
		for errors.Is(err, bufio.ErrBufferFull) {
			if s.rest, err = s.input.ReadSlice('\n'); len(whole)+len(s.rest) > MaxStatementBytes {
				return errTooLong
			}
			whole = append(whole, s.rest...)
		}
		s.rest = whole
	}
	switch {
	case err == nil, err == io.EOF && len(s.rest) > 0:
		return nil
	case err == io.EOF:
		return errEnd
	}
	return fmt.Errorf("it is damaged or cut short (%w); copy or dump it again", err)
}

// next returns errEnd after the last statement.
func (s *scanner) next() (found statement, err error) {
	var closer string // of the quote or comment that is open
	for {
		if len(s.rest) == 0 {
			if err := s.readLine(); errors.Is(err, errEnd) && (len(found.text) > 0 || closer != "") {
				return found, errCutShort
			} else if err != nil {
				return statement{line: s.line}, err
			}
		}
		if len(found.text) == 0 {
			if s.skipBetween(&closer) {
				continue
			}
			found.line = s.line
		}
		end := s.findDelimiter(&closer)
		if end >= 0 {
			found.text, s.rest = append(found.text, s.rest[:end]...), s.rest[end+len(s.delimiter):]
			if len(found.text) > 0 {
				return found, nil
			}
		} else if found.text, s.rest = append(found.text, s.rest...), nil; len(found.text) > MaxStatementBytes {
			return found, errTooLong
		}
	}
}

// skipBetween consumes one thing that is no part of a statement, and reports whether there was any.
func (s *scanner) skipBetween(closer *string) bool {
	switch {
	case *closer != "":
		var closed bool
		if _, s.rest, closed = bytes.Cut(s.rest, []byte(*closer)); closed {
			*closer = ""
		}
	case s.rest[0] <= ' ' && s.rest[0] >= '\t':
		s.rest = s.rest[1:]
	case startsLineComment(s.rest):
		s.remark(s.rest)
		s.rest = nil
	case bytes.HasPrefix(s.rest, []byte("/*")) && codeMarker(s.rest) == 0:
		*closer, s.rest = "*/", s.rest[2:]
	default:
		command := delimiterCommand.FindSubmatch(s.rest[:min(len(s.rest), 64)])
		if command == nil {
			return false
		}
		s.delimiter, s.rest = bytes.Clone(command[1]), nil
	}
	return true
}

// findDelimiter returns where the statement ends in the rest of the line, or -1.
func (s *scanner) findDelimiter(closer *string) int {
	text := s.rest
	for at := 0; at < len(text); {
		if *closer != "" {
			length := closedAfter(text[at:], *closer, s.escapes)
			if length < 0 {
				break
			}
			at, *closer = at+length, ""
			continue
		}
		switch c := text[at]; {
		case c == s.delimiter[0] && bytes.HasPrefix(text[at:], s.delimiter):
			return at
		case c == '\'':
			*closer = "'"
		case c == '"' || c == '`':
			*closer = string(c)
		case c == '/' && bytes.HasPrefix(text[at:], []byte("/*")) && codeMarker(text[at:]) == 0:
			*closer = "*/"
			at++
		case (c == '-' || c == '#') && startsLineComment(text[at:]):
			return -1
		}
		at++
	}
	return -1
}

// closedAfter returns how much of text is inside an open quote or comment, with its closer, or -1 if all is.
// A doubled quote reads as one string that ends and another that begins.
func closedAfter(text []byte, closer string, escapes bool) int {
	escapes = escapes && (closer == "'" || closer == `"`)
	for from := 0; ; {
		at := bytes.Index(text[from:], []byte(closer))
		if at < 0 {
			return -1
		}
		at += from
		backslashes := 0
		for escapes && backslashes < at && text[at-1-backslashes] == '\\' {
			backslashes++
		}
		if from = at + len(closer); backslashes%2 == 0 {
			return from
		}
	}
}
