#pragma once

#include <compart/marshal/twin_pull.hpp>
#include <compart/marshal/twin_push.hpp>

// A set of twins: where each crossing starts.

#pragma GCC visibility push(hidden)
namespace compart::detail {

class twins final : public twin_set {
 public:
  static twin_set* make() { return make_private<twins>(); }
  void destroy() override { destroy_private(this); }

  library_address lend(ledger& call, const field& what, word pointer, const siblings& around) override {
    const shape& means = what.means;
    address_space_ = call.memory->address_space;
    if (means.is == kind::handle && handle_ != nullptr) {
      if (!can_stand_for(*means.layout)) call.refuse(what, "it is a handle of another type");
      return push(call, &means, nullptr), handle_->view;
    }
    twin_push walk{call, index_, ++visits_, means.is == kind::handle ? &means : nullptr, nullptr};
    const twin_form form = walk.form_of(what, around, nullptr);
    const library_address view = walk.lend(what, pointer, form, true);
    if (twin* lent = index_.with_original(pointer, form); means.is == kind::handle) {
      handle_ = lent;
    } else if (lent != nullptr && (means.is_kept || call.twins == this)) {
      keep(*lent);
    }
    walk.run();
    keep_grants_at_once(call);
    return view;
  }

  word accept(ledger& call, const field& what, library_address pointer, const siblings& around) override {
    address_space_ = call.memory->address_space;
    twin_pull walk{call, index_, ++visits_, nullptr, nullptr};
    const twin_form form = walk.form_of(what, around, nullptr);
    const word shown = walk.accept(what, pointer, form);
    if (twin* taken = index_.with_view(pointer, form); taken != nullptr && what.means.is_kept) keep(*taken);
    walk.run();
    return shown;
  }

  [[nodiscard]] word handle_at(library_address pointer, const record& type) const override {
    return handle_ != nullptr && handle_->view == pointer && can_stand_for(type) ? handle_->original : 0;
  }

  void push(ledger& call, const shape* use, const shape* callback) override {
    twin_push walk{call, index_, ++visits_, use, callback};
    visit_roots(walk, use, callback);
    walk.run();
    keep_grants_at_once(call);
  }

  void push_kept(ledger& call) override {
    if (call.memory->address_space != address_space_) return;
    twin_push walk{call, index_, ++visits_, nullptr, nullptr};
    for (twin* each : kept_) walk.visit(*each);
    walk.run();
  }

  void pull(ledger& call, const shape* use, const shape* callback) override {
    if (use != nullptr && use->part == role::destroys && callback == nullptr) release_given_away(call);
    twin_pull walk{call, index_, ++visits_, use, callback};
    visit_roots(walk, use, callback);
    walk.run();
  }

  void reset() override {
    // Those of the application's are made again when they are next used.
    constexpr std::size_t many = 256;
    const bool is_crowded = index_.all().size() > many;
    for (twin* each : std::exchange(kept_, {})) each->is_kept = false;
    index_.remove_if([&](const twin& each) {
      return each.is_librarys ? each.what->means.ends_at_reset
                              : is_crowded && &each != handle_ && each.visit + 8 < visits_;
    });
  }

 private:
  void keep(twin& used) {
    if (!std::exchange(used.is_kept, true)) kept_.push_back(&used);
  }

  void visit_roots(twin_walk& walk, const shape* use, const shape* callback) {
    if (handle_ != nullptr) walk.visit(*handle_);
    if (use != nullptr && (!flows_out(use->streams) || callback != nullptr)) return;
    for (twin* each : kept_) walk.visit(*each);
  }

  // Its own type, or one that has only its first fields.
  [[nodiscard]] bool can_stand_for(const record& type) const {
    const record& own = *handle_->form.type;
    if (&type == &own || std::strcmp(type.name, own.name) == 0) return true;
    return type.size <= own.size && !type.fields.any([&](const field& item) {
      return item.type.is == type_facts::category::pointer && !own.fields.any([&](const field& other) {
        return other.offset == item.offset && std::strcmp(other.name, item.name) == 0;
      });
    });
  }

  // A call may be left by longjmp, and its twins would not grant their functions again.
  void keep_grants_at_once(ledger& call) {
    for (used_handle& each : call.handles()) {
      if (each.record == nullptr || each.record->twins != this || call.grants == nullptr) continue;
      keep_grants(call, each, [](const grant& made) { return made.what->name != nullptr; });
    }
  }

  // The application has its own copy of these, and frees that.
  void release_given_away(ledger& call) {
    for (const twin* each : index_.all()) {
      if (each->is_librarys && each->what->means.is_given_away) call.memory->release(each->view, 0);
    }
  }

  twin_index index_;
  twin* handle_ = nullptr;
  std::vector<twin*, private_allocator<twin*>> kept_;
  word address_space_ = 0;
  unsigned visits_ = 0;
};

}  // namespace compart::detail
#pragma GCC visibility pop
