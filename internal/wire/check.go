package wire

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// CheckID refuses an id that is empty, too long or not text.
func CheckID(field, id string) error {
	if id == "" {
		return Invalid(field, "must not be empty")
	}
	return CheckText(field, id, MaxIDBytes)
}

// CheckText refuses text that is too long or not UTF-8.
func CheckText(field, text string, most int) error {
	if len(text) > most {
		return Invalid(field, "is %d bytes long; the limit is %d", len(text), most)
	}
	if !utf8.ValidString(text) {
		return Invalid(field, "is not valid UTF-8")
	}
	return nil
}

// CheckEnqueue applies every check that needs no knowledge of the mode.
func CheckEnqueue(req *musterv1.EnqueueRequest) error {
	if err := cmp.Or(
		CheckID("ticketId", req.GetTicketId()),
		CheckID("mode", req.GetMode()),
		CheckText("region", req.GetRegion(), MaxIDBytes),
		CheckText("build", req.GetBuild(), MaxIDBytes),
		checkLatency(req.GetLatency()),
	); err != nil {
		return err
	}
	if n := len(req.Players); n == 0 || n > MaxMatchPlayers {
		return Invalid("players", "has %d players; a ticket holds 1 to %d", n, MaxMatchPlayers)
	}
	shared, err := attributeBytes(req.Attributes, 0)
	if err != nil {
		return err
	}
	for i := range req.Players {
		if err := checkPlayer(req.Players, i, shared); err != nil {
			return Errorf(wirev1.Fault_FAULT_INVALID, "players[%d].%v", i, err)
		}
	}
	if size := req.SizeVT(); size > MaxTicketBytes {
		return Invalid("players", "the ticket is %d bytes; the limit is %d", size, MaxTicketBytes)
	}
	return nil
}

func checkPlayer(party []*musterv1.Player, i, sharedBytes int) error {
	player := party[i]
	if err := CheckID("id", player.GetId()); err != nil {
		return err
	}
	for _, earlier := range party[:i] {
		if earlier.Id == player.Id {
			return Invalid("id", "%q is in the party twice", player.Id)
		}
	}
	if !(math.Abs(player.Rating) <= MaxRating) {
		return Invalid("rating", "must be a finite number between %g and %g, not %g", -MaxRating, MaxRating, player.Rating)
	}
	_, err := attributeBytes(player.Attributes, sharedBytes)
	return err
}

func checkLatency(pings map[string]float64) error {
	if len(pings) > MaxRegions {
		return Invalid("latency", "names %d regions; the limit is %d", len(pings), MaxRegions)
	}
	for region, ping := range pings {
		if err := CheckID("latency", region); err != nil {
			return err
		}
		if !(ping >= 0) || math.IsInf(ping, 0) {
			return Invalid(fmt.Sprintf("latency[%q]", region), "must be a finite number of milliseconds, not %g", ping)
		}
	}
	return nil
}

// entryOverhead is the most that protobuf spends on framing one attribute.
const entryOverhead = 9

// attributeBytes adds the attributes' size to used, and refuses a total over the limit.
func attributeBytes(attributes map[string]*structpb.Value, used int) (int, error) {
	for name, value := range attributes {
		if err := CheckID("attributes", name); err != nil {
			return 0, err
		}
		if used += len(name) + proto.Size(value) + entryOverhead; used > MaxAttributeBytes {
			return 0, Invalid("attributes", "take more than the limit of %d bytes a player", MaxAttributeBytes)
		}
		if !isJSON(value, maxValueDepth) {
			return 0, Invalid("attributes."+name, notJSON, maxValueDepth)
		}
	}
	return used, nil
}

// CheckResult refuses a match's result that is too large, or could not be shown as JSON.
func CheckResult(result *structpb.Struct) error {
	if size := proto.Size(result); size > MaxResultBytes {
		return Invalid("result", "is %d bytes; the limit is %d", size, MaxResultBytes)
	}
	if result != nil && !isJSON(structpb.NewStructValue(result), maxValueDepth) {
		return Invalid("result", notJSON, maxValueDepth)
	}
	return nil
}

const (
	maxValueDepth = 32
	notJSON       = "must be JSON: finite numbers and valid UTF-8, nested at most %d deep"
)

// isJSON is false for what a Go or binary caller can send, and a JSON reader of the roster or the history could not be given.
func isJSON(value *structpb.Value, depth int) bool {
	switch kind := value.GetKind().(type) {
	case nil:
		return false
	case *structpb.Value_NumberValue:
		return math.Abs(kind.NumberValue) <= math.MaxFloat64
	case *structpb.Value_StringValue:
		return utf8.ValidString(kind.StringValue)
	case *structpb.Value_ListValue:
		return depth > 0 && !slices.ContainsFunc(kind.ListValue.GetValues(), func(v *structpb.Value) bool { return !isJSON(v, depth-1) })
	case *structpb.Value_StructValue:
		for name, field := range kind.StructValue.GetFields() {
			if depth == 0 || !utf8.ValidString(name) || !isJSON(field, depth-1) {
				return false
			}
		}
	}
	return true
}

// CheckRegister refuses a registration that no coordinator would take.
func CheckRegister(reg *wirev1.Register) error {
	if err := cmp.Or(
		CheckText("address", reg.Address, MaxAddressBytes),
		CheckText("region", reg.Region, MaxIDBytes),
		CheckText("build", reg.Build, MaxIDBytes),
	); err != nil {
		return err
	}
	field, most := "capacity", MaxCapacity
	if reg.Role == wirev1.Role_ROLE_ARENA {
		field, most = "slots", MaxSlots
	}
	if reg.Capacity < 0 || int(reg.Capacity) > most {
		return Invalid(field, "must be between 0 and %d, not %d", most, reg.Capacity)
	}
	return cmp.Or(CheckIDs("modes", reg.Modes, MaxModes), CheckIDs("running", reg.Running, MaxSlots))
}

// CheckIDs refuses a list that is too long or holds a bad id.
func CheckIDs(field string, ids []string, most int) error {
	if len(ids) > most {
		return Invalid(field, "has %d entries; the limit is %d", len(ids), most)
	}
	for _, id := range ids {
		if err := CheckID(field, id); err != nil {
			return err
		}
	}
	return nil
}

// AccessCode joins a route's id and a seat's secret. The id lets any coordinator find the seat.
func AccessCode(route, secret string) string { return route + "." + secret }

// SplitAccessCode reverses AccessCode.
func SplitAccessCode(code string) (route, secret string) {
	route, secret, _ = strings.Cut(code, ".")
	return route, secret
}

// CheckAnnouncement refuses an announcement that is too large, or not within the next thirty days. Nil is fine.
func CheckAnnouncement(a *musterv1.Announcement) error {
	if in := a.GetInSeconds(); !(in >= 0 && in <= MaxAnnouncementAhead.Seconds()) {
		return Invalid("announcement.inSeconds", "must be between 0 and %.0f, not %g", MaxAnnouncementAhead.Seconds(), in)
	}
	if size := a.SizeVT(); size > MaxAttributeBytes {
		return Invalid("announcement", "is %d bytes; the limit is %d", size, MaxAttributeBytes)
	}
	return nil
}
