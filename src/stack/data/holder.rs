//! Finding the values inside a row.

use std::sync::Arc;

use super::tree::{Data, DataMap};

/// A type that contains [`Data`] values.
pub(crate) trait Holder {
    fn visit(&self, visit: &mut dyn FnMut(&Data));
    /// `visit` may change the form of a value, but not what it equals.
    fn visit_mut(&mut self, visit: &mut dyn FnMut(&mut Data));
}

/// Implements [`Holder`] for a struct, given the fields that hold values.
macro_rules! holder {
    ($type:ty $(where $parameter:ident)?: $($field:tt),+) => {
        impl$(<$parameter: $crate::stack::data::Holder>)? $crate::stack::data::Holder for $type {
            fn visit(&self, visit: &mut dyn FnMut(&$crate::stack::data::Data)) {
                $($crate::stack::data::Holder::visit(&self.$field, visit);)+
            }

            fn visit_mut(&mut self, visit: &mut dyn FnMut(&mut $crate::stack::data::Data)) {
                $($crate::stack::data::Holder::visit_mut(&mut self.$field, visit);)+
            }
        }
    };
}

pub(crate) use holder;

holder!(DataMap: data);
holder!((smol_str::SmolStr, T) where T: 1);

impl Holder for Data {
    fn visit(&self, visit: &mut dyn FnMut(&Data)) {
        visit(self);
    }

    fn visit_mut(&mut self, visit: &mut dyn FnMut(&mut Data)) {
        visit(self);
    }
}

impl<T: Holder> Holder for Option<T> {
    fn visit(&self, visit: &mut dyn FnMut(&Data)) {
        self.iter().for_each(|inner| inner.visit(visit));
    }

    fn visit_mut(&mut self, visit: &mut dyn FnMut(&mut Data)) {
        self.iter_mut().for_each(|inner| inner.visit_mut(visit));
    }
}

impl<T: Holder> Holder for Vec<T> {
    fn visit(&self, visit: &mut dyn FnMut(&Data)) {
        self.iter().for_each(|inner| inner.visit(visit));
    }

    fn visit_mut(&mut self, visit: &mut dyn FnMut(&mut Data)) {
        self.iter_mut().for_each(|inner| inner.visit_mut(visit));
    }
}

impl<T: Holder> Holder for Box<T> {
    fn visit(&self, visit: &mut dyn FnMut(&Data)) {
        T::visit(self, visit);
    }

    fn visit_mut(&mut self, visit: &mut dyn FnMut(&mut Data)) {
        T::visit_mut(self, visit);
    }
}

impl<T: Holder + Clone> Holder for Arc<T> {
    fn visit(&self, visit: &mut dyn FnMut(&Data)) {
        T::visit(self, visit);
    }

    fn visit_mut(&mut self, visit: &mut dyn FnMut(&mut Data)) {
        Arc::make_mut(self).visit_mut(visit);
    }
}
