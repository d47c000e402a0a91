#include "engine/targets/gguf/mixtures.h"

namespace quantscope::gguf {
namespace mixtures {
namespace {

using enum LayerRole;

/// Beside eight experts, attention costs next to nothing.
bool hasEightExperts(const Build& build) { return build.experts == 8; }

/// The mixtures of IQ1 and IQ2 types, which raise some tensors to `better`.
TypeName belowThreeBits(const LayerPosition& at, const Build& build, TypeName better,
                        TypeName output) {
  if (at.role == Value) return build.groupsQueries() || build.experts >= 4 ? "q4_k" : better;
  if (at.role == Key && hasEightExperts(build)) return "q4_k";
  if (at.role == AttentionOutput) return hasEightExperts(build) ? "q5_k" : output;
  return at.role == Embedding || (at.role == Down && at.ordinal < at.count / 8) ? better : "";
}

TypeName inIq1(const LayerPosition& at, const Build& build) {
  return belowThreeBits(at, build, "q2_k", "iq2_xxs");
}

TypeName inSmallIq2(const LayerPosition& at, const Build& build) {
  return belowThreeBits(at, build, "q2_k", "");
}

TypeName inLargeIq2(const LayerPosition& at, const Build& build) {
  return belowThreeBits(at, build, "iq3_s", "iq3_s");
}

/// What a mixture gives the three roles that most of them single out. Empty for its usual type.
struct Raised {
  TypeName value;
  TypeName down;
  TypeName output;
  TypeName outputBesideExperts = "q5_k";

  TypeName at(const LayerPosition& position, const Build& build) const {
    if ((position.role == Value || position.role == Key) && hasEightExperts(build)) return "q8_0";
    if (position.role == Value) return value;
    if (position.role == Down) return down;
    if (position.role != AttentionOutput) return {};
    return hasEightExperts(build) ? outputBesideExperts : output;
  }
};

constexpr TypeName onlyIf(bool condition, TypeName type) { return condition ? type : ""; }

TypeName inPlain(const LayerPosition& at, const Build& build) {
  return Raised{.outputBesideExperts = ""}.at(at, build);
}

TypeName inQ2KS(const LayerPosition& at, const Build& build) {
  return Raised{onlyIf(build.groupsQueries(), "q4_k"), onlyIf(at.isInFirst(8), "q4_k"), "", ""}.at(
      at, build);
}

TypeName inQ2K(const LayerPosition& at, const Build& build) {
  return Raised{build.groupsQueries() ? "q4_k" : "q3_k", "q3_k", "q3_k"}.at(at, build);
}

TypeName inIq3Xxs(const LayerPosition& at, const Build& build) {
  if (at.role == Embedding) return "iq3_s";
  if (at.role == Query || (at.role == Key && !hasEightExperts(build))) return "iq2_s";
  return Raised{build.groupsQueries() ? "q4_k" : onlyIf(!build.hasImatrix, "iq3_s"),
                onlyIf(!build.hasImatrix, at.isInFirst(8) ? "q4_k" : "q3_k"), "iq3_s"}
      .at(at, build);
}

TypeName inIq3S(const LayerPosition& at, const Build& build) {
  return Raised{onlyIf(build.groupsQueries(), "q4_k")}.at(at, build);
}

TypeName inIq3Xs(const LayerPosition& at, const Build& build) {
  if (at.role == Query || (at.role == Key && !hasEightExperts(build))) return "iq3_xxs";
  if (at.role == Gate || at.role == Up || at.role == GateUp) {
    return onlyIf(!at.isAtEitherEnd(), "iq3_xxs");
  }
  return inIq3S(at, build);
}

TypeName inIq3M(const LayerPosition& at, const Build& build) {
  const bool raised = hasEightExperts(build) ? at.isFavoured() : at.isInFirst(8);
  return Raised{"q4_k", onlyIf(raised, "q4_k"), "q4_k"}.at(at, build);
}

TypeName inQ3KS(const LayerPosition& at, const Build& build) { return Raised().at(at, build); }

TypeName inQ3KM(const LayerPosition& at, const Build& build) {
  return Raised{at.index < 2 ? "q5_k" : "q4_k", at.isInFirst(16) ? "q5_k" : "q4_k", "q4_k"}.at(
      at, build);
}

TypeName inQ3KL(const LayerPosition& at, const Build& build) {
  return Raised{"q5_k", "q5_k", "q5_k", ""}.at(at, build);
}

TypeName inIq4(const LayerPosition& at, const Build& build) {
  return Raised{onlyIf(build.groupsQueries(), "q5_k"),
                onlyIf(at.isInFirst(8) && !build.hasImatrix, "q5_k")}
      .at(at, build);
}

TypeName inQ4KS(const LayerPosition& at, const Build& build) {
  return Raised{onlyIf(at.index < 4, "q5_k"), onlyIf(at.isInFirst(8), "q5_k")}.at(at, build);
}

TypeName inMedium(const LayerPosition& at, const Build& build) {
  const TypeName type = onlyIf(at.isFavoured(), "q6_k");
  return Raised{type, type}.at(at, build);
}

TypeName inQ40(const LayerPosition& at, const Build& build) {
  return Raised{"", onlyIf(at.isInFirst(8) && build.hasImatrix, "q4_1"), "", ""}.at(at, build);
}

TypeName inQ50(const LayerPosition& at, const Build& build) {
  return Raised{"", onlyIf(at.isInFirst(8) && build.hasImatrix, "q5_1"), "", ""}.at(at, build);
}

TypeName inTernary(const LayerPosition& at, const Build& build) {
  return at.role == Embedding ? "q4_k" : inPlain(at, build);
}

TypeName inMxfp4(const LayerPosition& at, const Build& /*build*/) {
  return onlyIf(at.inExperts, "mxfp4");
}

constexpr Mixture kUnderTwoBits[] = {{"IQ1_S", 24, "iq1_s", inIq1, "q5_k"},
                                     {"IQ1_M", 31, "iq1_m", inIq1, "q5_k"}};
constexpr Mixture kTwoBits[] = {{"IQ2_XXS", 19, "iq2_xxs", inSmallIq2, "q5_k"},
                                {"IQ2_XS", 20, "iq2_xs", inSmallIq2, "q5_k"},
                                {"IQ2_S", 28, "iq2_xs", inLargeIq2, "q5_k"},
                                {"IQ2_M", 29, "iq2_s", inLargeIq2, "q5_k"},
                                {"Q2_K_S", 21, "q2_k", inQ2KS},
                                {"Q2_K", 10, "q2_k", inQ2K}};
constexpr Mixture kThreeBits[] = {{"IQ3_XXS", 23, "iq3_xxs", inIq3Xxs, "q5_k"},
                                  {"IQ3_XS", 22, "iq3_s", inIq3Xs},
                                  {"Q3_K_S", 11, "q3_k", inQ3KS},
                                  {"IQ3_S", 26, "iq3_s", inIq3S},
                                  {"IQ3_M", 27, "iq3_s", inIq3M},
                                  {"Q3_K_M", 12, "q3_k", inQ3KM},
                                  {"Q3_K_L", 13, "q3_k", inQ3KL}};
constexpr Mixture kFourBits[] = {{"IQ4_XS", 30, "iq4_xs", inIq4},
                                 {"IQ4_NL", 25, "iq4_nl", inIq4},
                                 {"Q4_K_S", 14, "q4_k", inQ4KS},
                                 {"Q4_K_M", 15, "q4_k", inMedium}};
constexpr Mixture kMoreBits[] = {{"Q5_K_S", 16, "q5_k", inPlain},
                                 {"Q5_K_M", 17, "q5_k", inMedium},
                                 {"Q6_K", 18, "q6_k", inPlain},
                                 {"Q8_0", 7, "q8_0", nullptr, "q8_0"}};
constexpr Mixture kOlderTypes[] = {{"Q4_0", 2, "q4_0", inQ40},
                                   {"Q4_1", 3, "q4_1", inPlain},
                                   {"Q5_0", 8, "q5_0", inQ50},
                                   {"Q5_1", 9, "q5_1", inPlain}};
constexpr Mixture kTrainedTypes[] = {{"Q1_0", 40, "q1_0", inPlain},
                                     {"TQ1_0", 36, "tq1_0", inTernary},
                                     {"TQ2_0", 37, "tq2_0", inTernary},
                                     {"MXFP4_MOE", 38, "q8_0", inMxfp4, "q8_0"}};
constexpr Mixture kFloatTypes[] = {{"F16", 1, "f16", nullptr, "f16"},
                                   {"BF16", 32, "bf16", nullptr, "bf16"},
                                   {"F32", 0, "f32", nullptr, "f32"}};

constexpr MixtureGroup kGroups[] = {{"Under 2 bits", kUnderTwoBits},
                                    {"2 bits", kTwoBits},
                                    {"3 bits", kThreeBits},
                                    {"4 bits", kFourBits},
                                    {"5 to 8 bits", kMoreBits},
                                    {"Older types", kOlderTypes},
                                    {"For models trained that way", kTrainedTypes},
                                    {"Not quantized", kFloatTypes}};

}  // namespace
}  // namespace mixtures

TypeName Mixture::typeAt(const LayerPosition& position, const Build& build) const {
  // A head falls back to q8_0, which only q6_k does by itself.
  constexpr std::int64_t kSuperBlock = 256;
  if (position.role == LayerRole::Head) {
    return head == "q5_k" && position.columns % kSuperBlock != 0 ? "q8_0" : head;
  }
  const TypeName other = exception ? exception(position, build) : "";
  const TypeName type = other.empty() ? usual : other;
  // In the 80 layers of a 70B model, too, this tensor is small.
  const bool is70B = build.layers == 80 && build.queriesPerValue > 1;
  const bool isBelowThree = usual.starts_with("iq1") || usual.starts_with("iq2");
  const bool rises = is70B && !isBelowThree && position.role == LayerRole::Value;
  return rises && (type == "q3_k" || type == "q4_k") ? "q5_k" : type;
}

std::span<const MixtureGroup> mixtureGroups() { return mixtures::kGroups; }

}  // namespace quantscope::gguf
