package wire

import (
	"encoding/hex"
	"strings"
)

const hexDigits = "0123456789abcdef"

// Token spells any text as one subject or key token. Letters, digits, '-' and '_' stand for themselves;
// any other byte becomes '=' and two hex digits.
func Token(text string) string {
	for i := range len(text) {
		if !plain(text[i]) {
			return string(AppendToken(make([]byte, 0, len(text)+8), text))
		}
	}
	return text
}

// AppendToken appends Token(text) to dst.
func AppendToken(dst []byte, text string) []byte {
	for i := range len(text) {
		if c := text[i]; plain(c) {
			dst = append(dst, c)
		} else {
			dst = append(dst, '=', hexDigits[c>>4], hexDigits[c&15])
		}
	}
	return dst
}

// ParseToken reverses Token. It refuses any other spelling, so that one id never has two subjects.
func ParseToken(token string) (text string, ok bool) {
	head, rest, escaped := strings.Cut(token, "=")
	if !escaped {
		return token, Token(token) == token
	}
	decoded := []byte(head)
	for part := range strings.SplitSeq(rest, "=") {
		if len(part) < 2 {
			return "", false
		}
		var err error
		if decoded, err = hex.AppendDecode(decoded, []byte(part[:2])); err != nil {
			return "", false
		}
		decoded = append(decoded, part[2:]...)
	}
	text = string(decoded)
	return text, Token(text) == token
}

func plain(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_'
}
