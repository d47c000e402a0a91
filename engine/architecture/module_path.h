#pragma once

#include <string>
#include <string_view>
#include <vector>

/// The dotted paths of PyTorch's modules, as "model.layers.3.mlp.up_proj". A pattern is a run of
/// whole parts, in which "#" stands for any number and a leading "^" for the start of the path.
namespace quantscope {

bool isNumber(std::string_view part);

/// "h.0.mlp.c_fc" for "h.0.mlp.c_fc.weight". Any other name gives itself.
std::string_view moduleOf(std::string_view tensor);

/// Whether the path ends in one of the patterns, which are separated by spaces.
bool endsInAny(std::string_view path, std::string_view patterns);

/// Whether the path holds one of them anywhere.
bool holdsAny(std::string_view path, std::string_view patterns);

/// Applies rules such as "attention.query>q_proj" in their order, each where it first matches. The
/// numbers go into the new "#" in turn. "qkv>q,k,v" makes several paths of one.
std::vector<std::string> renamed(std::string_view path, std::string_view rules);

}  // namespace quantscope
