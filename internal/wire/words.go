package wire

import (
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Enum is a value of one of the API's enums.
type Enum interface {
	protoreflect.Enum
	String() string
}

// Label turns REASON_NO_SHOW into "no_show", and an unspecified value into nothing.
func Label(value Enum) string {
	if value.Number() == 0 {
		return ""
	}
	return strings.ToLower(strings.TrimPrefix(value.String(), EnumPrefix(value)))
}

// Words is Label for a person to read: "no show".
func Words(value Enum) string { return strings.ReplaceAll(Label(value), "_", " ") }

// EnumPrefix is what the names of an enum's values start with.
func EnumPrefix(value Enum) string {
	return strings.TrimSuffix(string(value.Descriptor().Values().ByNumber(0).Name()), "UNSPECIFIED")
}
